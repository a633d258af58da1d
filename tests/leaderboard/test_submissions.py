import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from bench.leaderboard import official, submission
from bench.leaderboard.official import STEPS_IN_A_BIT, read_upload, rounded_bits
from bench.leaderboard.submission import Submission, read_submission, read_submissions
from bench.results import store
from bench.results.intervals import estimate
from bench.results.published import declared_training, published_results
from tests import chat_models, made, simulated
from tests.stand_ins import COMMIT, GitHub, Hub, git

FILE = Path("submissions/me__model.yaml")
PLAIN = f"model: me/model\nrevision: {COMMIT}\ntrained_on: []\n"


@pytest.fixture
def fake_hub(tiny, tmp_path, monkeypatch):
    from huggingface_hub import constants

    hub = Hub(Path(shutil.copytree(tiny, tmp_path / "served")))
    with made.serving(hub) as address:
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        yield hub


def write(text, path=FILE):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_submit_pins_the_commit_prefills_trained_on_and_replaces_nothing(cli, fake_hub):
    fake_hub.record = {"id": "me/model", "cardData": {"datasets": ["nyu-mll/glue", "wikipedia"]}}
    cli("submit", "https://huggingface.co/me/old-name", "--description", "Small: and #1")
    found = read_submission(FILE)
    assert (found.model, found.revision, found.trained_on, found.description) == (
        "me/model",
        COMMIT,
        ["cola"],
        "Small: and #1",
    )
    assert "valid" in cli("submission", "validate", FILE).stdout
    assert "exists already" in cli.refuses("submit", "me/model")


@pytest.mark.parametrize(
    ("text", "record", "message"),
    [
        (PLAIN.replace(COMMIT, "main"), {}, "40-character commit"),
        (PLAIN.replace(COMMIT, "1" * 40), {}, "has no revision"),
        (PLAIN.replace("me/model", "../x; rm"), {}, "Hub model id"),
        (PLAIN.replace("trained_on", "trained-on"), {}, "Did you mean 'trained_on'?"),
        (PLAIN.replace("[]", "[colla]"), {}, "Did you mean 'cola'?"),
        (PLAIN + "link: javascript:alert(1)\n", {}, "starts with https://"),
        (PLAIN + "score: 0.9\n", {}, "unknown key 'score'"),
        (PLAIN, {"id": "me/renamed"}, "another name for me/renamed"),
        (PLAIN, {"gated": "manual"}, "gated or private"),
        (PLAIN, {"safetensors": {"parameters": {}, "total": 2_100_000_000}}, "over the runners' limit"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_wrong_submission_is_refused(cli, fake_hub, text, record, message):
    fake_hub.record = record
    assert message in cli.refuses("submission", "validate", write(text))


@pytest.mark.parametrize(
    ("change", "message"),
    [({}, None), ({"auto_map": {"AutoModel": "x.Y"}}, "remote code"), ({"hidden_size": 20_000}, "limit")],
)
def test_bin_weights_are_accepted_within_the_same_limits(cli, fake_hub, change, message):
    (fake_hub.folder / "model.safetensors").rename(fake_hub.folder / "pytorch_model.bin")
    config = fake_hub.folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    assert (message or "valid") in cli("submission", "validate", write(PLAIN), code=2 if message else 0).output


def test_a_typed_submission_reads_like_a_written_one_and_a_duplicate_is_found(cli):
    typed = write(
        f"\ufeff# mine\r\nModel: https://huggingface.co/me/model/\r\nREVISION: {COMMIT.upper()} \r\ntrained_on:\r\n",
        Path("submissions/b.yml"),
    )
    assert read_submission(typed) == read_submission(write(PLAIN))
    assert "duplicate" in cli.refuses("submission", "validate", "--offline", FILE)


def test_training_on_one_task_taints_those_with_the_same_texts():
    seen = read_submission(write(PLAIN.replace("[]", "Trustpilot-Age-45, reddit-gender"))).seen_tasks
    assert {"trustpilot-gender", "reddit-gender-lite"} <= set(seen) and not {
        "cola",
        "trustpilot-age-de",
    } & set(seen)


def edit_json(stored, change):
    fields = json.loads(stored.path.read_text())
    change(fields)
    stored.path.write_text(json.dumps(fields))


def resave(stored, **evidence):
    store.save(
        stored.path.parents[2],
        stored.result.model_dump(exclude={"format_version", "evidence_sha256"}),
        stored.evidence | evidence,
    )


TAMPERING = {
    "that its evidence does not give": lambda it: edit_json(
        it, lambda fields: fields["scores"][-1].update(values=[0.9] * 5)
    ),
    "missing or damaged": lambda it: it.evidence_path.write_bytes(b"other"),
    "other data": lambda it: edit_json(it, lambda fields: fields["task"].update(fingerprint="0" * 64)),
    "max-tokens 512": lambda it: edit_json(it, lambda fields: fields["settings"].update(max_tokens=512)),
    "finite number": lambda it: edit_json(it, lambda fields: fields["scores"][0].update(values=[float("nan")] * 5)),
    "evidence for other rows": lambda it: resave(it, labels=it.evidence["labels"][:50]),
    "cannot be read": lambda it: resave(it, labels=np.array([{}], dtype=object)),
    "oversized": lambda it: resave(it, labels=np.zeros(10**7)),
    "a link": lambda it: it.path.with_name("failure.txt").symlink_to(it.path.resolve()),
}


@pytest.mark.parametrize("message", TAMPERING)
def test_a_tampered_result_is_rejected_and_not_published(cli, message):
    write(PLAIN)
    stored = simulated.result(Path("upload"), "me/model", "cola", "mdl", 1, revision=COMMIT)
    assert read_upload(Path("upload")).rejected == []
    TAMPERING[message](stored)
    assert message in cli("submission", "collect", "--artifacts", "upload", code=1).stderr
    assert not list(Path("leaderboard").rglob("*.npz"))


@pytest.mark.parametrize("task", ["trustpilot-age", "fomc"])
def test_published_evidence_is_far_smaller_and_gives_the_same_scores(cli, task):
    write(PLAIN)
    exact = simulated.result(Path("upload"), "me/model", task, "mdl", 1, revision=COMMIT, seed_noise=0.3)
    cli("submission", "collect", "--artifacts", "upload")
    (rounded,) = read_upload(Path("leaderboard/results")).results
    assert rounded.evidence_path.stat().st_size < exact.evidence_path.stat().st_size / 3
    for metric in ("mdl_gain", "mdl_gain_beyond_surface"):
        assert estimate(rounded, metric).value == pytest.approx(estimate(exact, metric).value, abs=1e-7)
        assert estimate(rounded, metric).interval == pytest.approx(estimate(exact, metric).interval, abs=3e-4)


@given(arrays(np.float32, (2, 40), elements=st.floats(-4, 30, width=32) | st.just(np.float32(np.log2(3)))))
def test_rounding_keeps_each_seeds_total_and_stays_near_each_row(bits):
    rounded = rounded_bits(bits, np.log2(3))
    assert rounded.sum(axis=1, dtype=float) == pytest.approx(bits.sum(axis=1, dtype=float), abs=1e-4)
    assert np.abs(rounded - bits).max() <= 1.51 / STEPS_IN_A_BIT


@pytest.mark.parametrize(("template", "speed", "is_asked"), [(True, 1, True), (False, 1, False), (True, 0.5, False)])
def test_a_chat_models_job_includes_its_answers_if_the_runner_has_time(
    cli, fake_hub, small_tasks, monkeypatch, template, speed, is_asked
):
    shutil.rmtree(fake_hub.folder)
    chat_models.saved("llama", chat_models.TEMPLATES["llama"] if template else None, fake_hub.folder)
    monkeypatch.setattr(submission, "_longest_job_seconds", lambda _: submission.MAX_SECONDS / 10 / speed)
    cli(
        "submission", "evaluate", "--model", "me/model", "--revision", COMMIT, "--tasks", "worry-age", "--output", "out"
    )
    models = {stored.result.model.id for stored in store.load_all(Path("out"))}
    assert models == ({"me/model", "asks:me/model"} if is_asked else {"me/model"})


@pytest.fixture
def pull(cli, tmp_path):
    """A repository with an open pull request, and a call that comments on it after some further change."""
    repository = tmp_path / "repository"
    write("code", repository / "bench/code.py")
    git(repository, "init", "--initial-branch=main")
    git(repository, "add", ".")
    git(repository, "commit", "-m", "Start")
    git(repository, "switch", "-c", "submission")
    write(PLAIN + "description: '@everyone <b>[x](https://example.org) `#1'\n", repository / FILE)
    for whole in (True, False):
        simulated.suite(Path("upload"), "me/model", 1, simulated.board_tasks(), revision=COMMIT, whole=whole)
    Path("submissions").mkdir()
    github = GitHub(repository)
    github.opened_at = "main"

    def comment(conclusion="success", commit=None):
        git(repository, "add", "--all")
        git(repository, "commit", "--allow-empty", "-m", "Submit")
        where = ("--api", address, "--repository", "org/board", "--token", "token")
        cli(
            "submission",
            "comment",
            "--artifacts",
            "upload",
            "--commit",
            commit or git(repository, "rev-parse", "HEAD"),
            "--conclusion",
            conclusion,
            *where,
        )
        return github.comments[-1]["body"] if github.comments else None

    with made.serving(github) as address:
        github.comment = comment
        yield github


def test_one_comment_is_kept_up_to_date_with_text_as_text(pull):
    simulated.result(Path("upload"), "asks:me/model", "worry-age", "mdl", 1, revision=COMMIT, layers=0)
    assert pull.comment(commit="1" * 40) is None
    pull.comments.append({"id": 0, "user": {"login": "visitor"}, "body": "<!-- sociobench --> mine"})
    body = pull.comment()
    assert "listed without a rank (the only model)" in body
    assert not any(live in body for live in ("@everyone", "<b>", "[x](", "https://example", " `", "#1"))
    assert "ended with 'cancelled'" in pull.comment("cancelled")
    write("me/model: <b>out of memory", Path("upload/failure.txt"))
    assert "&lt;b&gt;out of memory" in pull.comment("failure")
    assert "MDL gain of the whole model on lite" in pull.comment("success")
    assert len(pull.comments) == 2 and pull.comments[0]["body"].endswith("mine")


def test_a_submission_is_ranked_among_the_published_models(pull):
    rival = simulated.suite(Path("runs"), "org/rival", 2, simulated.board_tasks(), revision=COMMIT, whole=True)
    write(PLAIN.replace("me/model", "org/rival"), Path("submissions/org__rival.yaml"))
    official.publish(Path("leaderboard"), [Submission(model="org/rival", revision=COMMIT)], rival, "ci")
    assert "provisional rank **2 of 2**" in pull.comment()


SUSPECT = {
    "more than submission files": lambda pull: write("changed", pull.repository / ".github/workflows/evaluate.yml"),
    "bench/code.py": lambda pull: (pull.repository / "bench/code.py").rename(pull.repository / "submissions/code.yaml"),
    "default branch": lambda pull: setattr(pull, "base", "other"),
    "does not submit": lambda _: simulated.suite(Path("upload"), "me/stronger", 2, ["cola"]),
    "no results for cola": lambda _: next(Path("upload").rglob("cola.mdl*.json")).unlink(),
}


@pytest.mark.parametrize("message", SUSPECT)
def test_a_suspect_pull_request_gets_no_scores(pull, message):
    SUSPECT[message](pull)
    body = pull.comment()
    assert "No scores" in body and message in body and "MDL gain" not in body


def test_main_evaluates_only_what_the_board_lacks(cli):
    def pending(*suites):
        return [
            job["tasks"]
            for job in json.loads(cli("submission", "matrix", *suites).stdout)
            if job["model"] == "me/model"
        ]

    write(PLAIN)
    for whole in (False, True):
        assert pending()[0] == "trustpilot-gender trustpilot-age" and len(pending()) == 13
        simulated.suite(Path("upload"), "me/model", 1, simulated.board_tasks(), revision=COMMIT, whole=whole)
        cli("submission", "collect", "--artifacts", "upload")
    assert pending() == [] and len(pending("--suite", "lite", "--suite", "full")) == 5
    uploaded = len(store.load_all(Path("upload")))
    edit_json(
        next(each for each in store.load_all(Path("leaderboard")) if each.result.task.id == "cola"),
        lambda fields: fields["task"].update(card_version=9),
    )
    assert pending() == ["cola"]
    cli("submission", "collect", "--artifacts", "nothing-new")
    assert len(store.load_all(Path("leaderboard"))) == uploaded
    write(PLAIN.replace(COMMIT, "1" * 40))
    assert len(pending()) == 13


def test_the_published_board_is_whole_submitted_and_packed():
    board, submissions = made.ROOT / "leaderboard", list(read_submissions(made.ROOT / "submissions").values())
    checked = read_upload(board / "results")
    assert checked.results and not checked.rejected
    packed = published_results()
    assert {each.result.key for each in packed} == {each.result.key for each in checked.results}
    in_clone = {each.result.key: each for each in checked.results}
    for stored in [each for each in packed if each.result.score("mdl_gain")][::20]:
        expected = estimate(in_clone[stored.result.key], "mdl_gain").interval
        assert estimate(stored, "mdl_gain").interval == pytest.approx(expected, abs=5e-4)
    assert declared_training() == {each.model: list(each.seen_tasks) for each in submissions if each.trained_on}


def test_the_workflows_have_nothing_to_run_for_an_entailment_only_model(cli):
    printed = cli("submission", "matrix", "--submissions", made.ROOT / "submissions").stdout
    models = {job["model"] for job in json.loads(printed)}
    assert "FacebookAI/roberta-base" in models and "cross-encoder/nli-MiniLM2-L6-H768" not in models
