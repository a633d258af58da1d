"""Walks a submission through the shell commands of the workflow files themselves."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from tests import made
from tests.stand_ins import GitHub, Hub, git

WORKFLOWS = {path.stem: yaml.safe_load(path.read_text()) for path in (made.ROOT / ".github/workflows").glob("*.yml")}


def test_no_job_has_both_write_rights_and_a_pull_requests_code_or_a_model():
    for name, workflow in WORKFLOWS.items():
        on_pull_request = "pull_request" in workflow[True]
        for job in workflow["jobs"].values():
            writes, text = (
                "write" in job.get("permissions", workflow["permissions"]).values(),
                json.dumps(job),
            )
            assert not (writes and (on_pull_request or "submission evaluate" in text)), name
            runners = job["strategy"]["matrix"]["os"] if job["runs-on"] == "${{ matrix.os }}" else [job["runs-on"]]
            is_hosted = all(re.fullmatch(r"(ubuntu|windows|macos)-[\d.]+", runner) for runner in runners)
            assert not on_pull_request or ("secrets." not in text and is_hosted)
            for step in job["steps"]:
                assert "${{" not in step.get("run", "") and step.get("with", {}).get("ref", "main") == "main"
                assert re.fullmatch(r"(\./.+|actions/[a-z-]+@[0-9a-f]{40})?", step.get("uses", ""))
    assert WORKFLOWS["comment"][True]["workflow_run"]["workflows"] == [WORKFLOWS["evaluate"]["name"]]


def test_the_site_is_deployed_from_the_results_commit_and_can_be_deployed_again():
    deploy = WORKFLOWS["deploy"]
    *_, upload, publish = deploy["jobs"]["deploy"]["steps"]
    # A run that the default token started can raise no other event than this one.
    assert list(deploy[True]) == ["workflow_dispatch"]
    starter = WORKFLOWS["publish"]["jobs"]["deploy"]
    assert starter["needs"] == "commit" and starter["steps"][0]["run"].startswith("gh workflow run deploy.yml")
    assert upload["with"]["name"] == publish["with"]["artifact_name"]
    assert "github.run_attempt" in upload["with"]["name"]


def small_card(folder, name, role, address, more=""):
    content = made.write_csv(folder / "files/rows.csv", made.survey_rows(120)).read_bytes()
    source = f"{{file: rows.csv, url: '{address}/rows.csv', sha256: {hashlib.sha256(content).hexdigest()}}}"
    label = "{column: label, classes: [left, right]}"
    consent = "{name: rtgender, url: 'https://example.org'}"
    (folder / f"tasks/{name}.yaml").write_text(
        f"title: {name}\nrole: {role}\nconsent: {consent}\nsources: [{source}]\ntext: text\nlabel: {label}\n{more}"
    )


@pytest.fixture
def project(tiny, tmp_path):
    """A clone of a scratch repository holding this package, with a lite suite of two small tasks."""
    seed = tmp_path / "seed"
    for part in ("bench", "tasks", ".github", "leaderboard/templates", "leaderboard/static"):
        shutil.copytree(made.ROOT / part, seed / part, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(made.ROOT / ".gitignore", seed)
    (seed / "leaderboard/published.zip").touch()
    (seed / "submissions").mkdir()
    (seed / "submissions/.keep").touch()
    (seed / "tasks/suites/lite.yaml").write_text("tasks: [who, what]")
    (seed / "tasks/suites/coding.yaml").write_text("tasks: [what]")
    (seed / "tasks/suites/authors.yaml").write_text("tasks: [who]")
    with (seed / ".github/accepted-terms.txt").open("a") as terms:
        terms.write("rtgender\n")
    clone, github = tmp_path / "clone", GitHub(tmp_path / "clone")
    with (
        made.serving(Hub(tiny)) as hub,
        made.serving(github) as api,
        made.serving(lambda *_: (200, (seed / "files/rows.csv").read_bytes())) as data,
    ):
        small_card(seed, "who", "sociodemographic", data)
        small_card(seed, "what", "tess", data, "train_sizes: [20]\n")
        git(seed, "init", "--initial-branch=main")
        git(seed, "add", ".")
        git(seed, "commit", "-m", "Start")
        git(tmp_path, "clone", "--bare", "seed", "origin")
        git(tmp_path, "clone", "origin", "clone")
        github.opened_at = git(clone, "rev-parse", "HEAD")
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(clone),
            "HF_ENDPOINT": hub,
            "HF_HOME": str(tmp_path / "hf"),
            "GITHUB_API_URL": api,
            "GITHUB_REPOSITORY": "org/board",
            "GITHUB_OUTPUT": str(tmp_path / "output"),
        }
        yield clone, github, environment


@pytest.mark.skipif(sys.platform == "win32", reason="the workflows run their commands on Linux")
def test_a_submission_goes_from_its_file_to_a_comment_and_a_row(project, tmp_path):
    clone, github, environment = project

    def shell(script, **variables):
        done = subprocess.run(
            ["bash", "-e", "-c", script],
            cwd=clone,
            env=environment | variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr

    def job(workflow, name, temp, context):
        (tmp_path / temp).mkdir(exist_ok=True)
        for step in (step for step in WORKFLOWS[workflow]["jobs"][name]["steps"] if "run" in step):
            variables = {key: context[value.strip("${} ")] for key, value in step.get("env", {}).items()}
            shell(step["run"], RUNNER_TEMP=str(tmp_path / temp), **variables)

    def evaluate(workflow):
        job(workflow, "plan", workflow, {"vars.GPU_RUNNER": ""})
        jobs = json.loads((tmp_path / "output").read_text().splitlines()[-1].removeprefix("jobs="))
        (mine,) = [each for each in jobs if each["model"] == "me/model"]
        job(workflow, "evaluate", workflow, {f"matrix.{key}": value for key, value in mine.items()})
        return Path(shutil.copytree(tmp_path / workflow / "out", tmp_path / workflow / "artifacts/results-0"))

    def comment():
        git(clone, "switch", "main")
        run = "github.event.workflow_run"
        job(
            "comment",
            "comment",
            "evaluate",
            {
                f"{run}.head_sha": git(clone, "rev-parse", "submission"),
                f"{run}.conclusion": "success",
                "github.token": "token",
            },
        )
        (only,) = github.comments
        return only["body"]

    def commit(message):
        git(clone, "add", "--all")
        git(clone, "commit", "-m", message)

    git(clone, "switch", "-c", "submission")
    shell("bench submit me/model --description '<script>alert(1)</script>'")
    commit("Submit a model")
    artifact = evaluate("evaluate")
    assert "listed without a rank (the only model)" in comment()
    score = re.search(r"lite: \*\*(\S+)\*\*", comment())[1]

    result = next(artifact.rglob("who.mdl*.json"))
    honest = result.read_text()
    result.write_text(re.sub(r'("mdl_gain", "values": )\[.*?\]', r"\1[0.99, 0.99, 0.99, 0.99, 0.99]", honest))
    assert "No scores" in comment()
    result.write_text(honest)
    git(clone, "merge", "submission")
    git(clone, "push")
    git(clone, "switch", "submission")
    (clone / "bench/helper.py").touch()
    commit("Change code too")
    assert "changes more than submission files (bench/helper.py)" in comment()

    evaluate("publish")
    job("publish", "commit", "publish", {})
    job("deploy", "deploy", "publish", {})
    site = tmp_path / "publish/site"
    assert f"<b>{score}</b>" in (site / "index.html").read_text()
    assert "&lt;script&gt;" in (page := (site / "models/me__model.html").read_text()) and "project&#39;s CI" in page
    assert "leaderboard/results/ci/me__model" in git(tmp_path / "origin", "show", "--name-only", "main")

    (clone / "submissions/me__model.yaml").unlink()
    commit("Withdraw it")
    job("publish", "commit", "publish", {})
    job("deploy", "deploy", "publish", {})
    assert "me/model" not in (site / "index.html").read_text()
    assert zipfile.ZipFile(clone / "leaderboard/published.zip").namelist() == ["trained_on.json"]
    assert "me__model" not in git(tmp_path / "origin", "ls-tree", "-r", "main")
