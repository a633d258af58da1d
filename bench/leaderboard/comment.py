"""Decides whether a pull request's scores can be believed, and posts its comment through GitHub's API."""

import base64
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import quote

import requests

from bench.errors import BenchError, InputError
from bench.leaderboard import official
from bench.leaderboard.official import MAX_MODELS_IN_A_PULL_REQUEST, Upload, downloadable_tasks, lacking
from bench.leaderboard.submission import Submission, read_submissions
from bench.models.identity import ASKS
from bench.probes import registry
from bench.results.export import HEADINGS
from bench.results.ranking import Entry, Rule, main_rule, rank, suite_rule, with_results
from bench.results.schema import READINGS
from bench.results.store import Stored
from bench.tables.printing import markdown, render
from bench.yamlfile import parse_yaml

PAGE = 100
BOT = "github-actions[bot]"
MARKER = "<!-- sociobench -->"


@dataclass(frozen=True)
class Repository:
    api: str
    name: str
    token: str = field(repr=False)

    def _call(self, method: str, path: str, **options: Any) -> Any:
        headers = {"Authorization": f"Bearer {self.token}", "Accept": "application/vnd.github+json"}
        try:
            response = requests.request(
                method, f"{self.api}/repos/{self.name}/{path}", headers=headers, timeout=30, **options
            )
            response.raise_for_status()
            return response.json()
        except requests.RequestException as error:
            raise BenchError(f"GitHub's API failed on {method} {path}: {error}") from error

    def _pages(self, path: str, **query: str) -> Iterator[Any]:
        for page in count(1):
            items = self._call("GET", path, params={**query, "per_page": PAGE, "page": page})
            yield from items
            if len(items) < PAGE:
                return

    def pulls_at(self, commit: str) -> list[int]:
        # All open pull requests are searched, since a workflow_run event does not name one that comes from a fork.
        return [pull["number"] for pull in self._pages("pulls", state="open") if pull["head"]["sha"] == commit]

    def pull(self, number: int) -> Any:
        return self._call("GET", f"pulls/{number}")

    def changed_files(self, number: int) -> list[Any]:
        return list(self._pages(f"pulls/{number}/files"))

    def file_at(self, path: str, commit: str) -> bytes:
        answer = self._call("GET", f"contents/{quote(path)}", params={"ref": commit})
        return base64.b64decode(answer.get("content", "")) if isinstance(answer, dict) else b""

    def set_comment(self, number: int, text: str) -> None:
        """Posts the pull request's one comment, or updates it."""
        body = {"body": f"{MARKER}\n{text}"}
        for comment in self._pages(f"issues/{number}/comments"):
            if comment["user"]["login"] == BOT and comment["body"].startswith(MARKER):
                self._call("PATCH", f"issues/comments/{comment['id']}", json=body)
                return
        self._call("POST", f"issues/{number}/comments", json=body)


SUITES = ("lite", "coding", "authors")
SUBMISSION_PATH = re.compile(r"submissions/[^/]+\.ya?ml")


def comment_on_pulls(
    repository: Repository, commit: str, conclusion: str, upload: Upload, leaderboard: Path, submissions: Path
) -> list[int]:
    commented = []
    for number in repository.pulls_at(commit):
        files = repository.changed_files(number)
        # The head is checked after the files are listed, so that they are this commit's and not a later push's.
        pull = repository.pull(number)
        if pull["head"]["sha"] != commit:
            continue
        try:
            submitted = _submitted(repository, pull, files)
            touched = {Path(path).name for path in _paths(files)}
            staying = [
                submission for path, submission in read_submissions(submissions).items() if path.name not in touched
            ]
            text = _comment_text(submitted, staying, conclusion, upload, leaderboard)
        except InputError as error:
            text = "**No scores.**\n\n" + "\n".join(f"- {markdown(line)}" for line in str(error).splitlines()[:10])
        repository.set_comment(number, f"### sociobench, at {commit[:12]}\n\n{text}\n")
        commented.append(number)
    return commented


def _paths(files: Sequence[Any]) -> list[str]:
    return [path for file in files for path in (file["filename"], file.get("previous_filename")) if path]


def _submitted(repository: Repository, pull: Any, files: Sequence[Any]) -> list[Submission]:
    """Reads a pull request's submissions. Refuses a pull request whose evaluation cannot be trusted."""
    others = [path[:100] for path in _paths(files) if not SUBMISSION_PATH.fullmatch(path)]
    if others or len(files) != pull["changed_files"]:
        raise InputError(
            f"This pull request changes more than submission files ({', '.join(others[:3])}), so it could have "
            "changed its own evaluation. Send the submission in a pull request by itself."
        )
    if pull["base"]["ref"] != pull["base"]["repo"]["default_branch"]:
        raise InputError("A submission must be a pull request against the default branch.")
    names = [file["filename"] for file in files if file["status"] != "removed"]
    if len(names) > MAX_MODELS_IN_A_PULL_REQUEST:
        raise InputError(f"A pull request may submit at most {MAX_MODELS_IN_A_PULL_REQUEST} models.")
    return [Submission.parse(parse_yaml(repository.file_at(name, pull["head"]["sha"]), name), name) for name in names]


def _comment_text(
    submitted: Sequence[Submission], staying: Sequence[Submission], conclusion: str, upload: Upload, leaderboard: Path
) -> str:
    """Checks the upload, and writes the comment. `staying` are the submissions that the pull request leaves alone."""
    if not submitted:
        return "This pull request only withdraws models; their rows go when it is merged."
    if not (submitted := [submission for submission in submitted if not submission.entailment_only]):
        return "The workflows do not run entailment models; a maintainer will, after a merge."
    # Failure notes count only if the workflow failed, since a successful rerun can keep an earlier attempt's.
    if problems := upload.rejected or (upload.failures if conclusion != "success" else []):
        raise InputError("\n".join(dict.fromkeys(" ".join(problem.split()) for problem in problems)))
    if conclusion != "success":
        raise InputError(f"The evaluation ended with '{conclusion[:30]}'; its log in the Checks tab says why.")
    commits = {(submission.model, submission.revision) for submission in submitted}
    uploaded = {(stored.result.model.id.removeprefix(ASKS), stored.result.model.revision) for stored in upload.results}
    if not uploaded <= commits:
        raise InputError("The artifact holds results of a model or commit that this pull request does not submit.")

    names = {submission.model for submission in submitted}
    everyone = [*submitted, *(submission for submission in staying if submission.model not in names)]
    rivals: list[Stored] = [stored for stored in official.published(leaderboard) if stored.result.model.id not in names]
    entries = official.entries_of([*upload.results, *rivals], everyone)
    for name in sorted(names):
        if missing := lacking(entries, name, downloadable_tasks(SUITES)):
            raise InputError(f"{name} has no results for {', '.join(task.id for task in missing)}.")
    closing = "After a merge the model is evaluated again on main, and those scores are published."
    return "\n\n".join([*(_describe(submission, entries) for submission in submitted), closing])


def _describe(submission: Submission, entries: Sequence[Entry]) -> str:
    probe = registry.DEFAULT_PROBE
    parts = [f"**{markdown(submission.model)}** at {submission.revision[:12]}, with the {probe} probe"]
    if submission.description:
        parts.append(f"Description: {markdown(submission.description)}")
    parts += [_describe_suite(submission.model, entries, suite, main_rule(suite, probe)) for suite in SUITES]
    return "\n\n".join(parts)


def _describe_suite(model: str, entries: Sequence[Entry], suite: str, rule: Rule) -> str:
    rule = with_results(entries, rule)
    board = rank(entries, rule)
    standing = next(standing for standing in board.standings if standing.entry.model.id == model)
    assert standing.score
    place = f"listed without a rank ({markdown(standing.why_unranked or 'the only model')})"
    if standing.rank_range:
        best, worst = standing.rank_range
        place = f"provisional rank **{standing.rank} of {len(board.ranked)}** (range {best} to {worst})"
    columns = [rule]
    if not rule.small_samples:
        others = ("mdl_gain_beyond_surface", "mdl_gain_beyond_words", "macro_f1")
        columns += [
            replace(suite_rule(suite, str(rule.protocol.probe), metric), reading=rule.reading) for metric in others
        ]
    cells = [
        {task: column.estimate(run) for task in standing.by_task if (run := standing.entry.find(task, column))}
        for column in columns
    ]
    rows = [
        [task, *(column[task].describe() if task in column else "" for column in cells)] for task in standing.by_task
    ]
    heading = HEADINGS[rule.metric] + (" over the sample sizes" if rule.small_samples else "")
    low, high = standing.score.interval
    return (
        f"{heading} of the {READINGS[rule.reading]} on {suite}: **{standing.score.value:.3f}** "
        f"(95% interval {low:.3f} to {high:.3f}), {place}.\n\n"
        + render(["task", *(HEADINGS[column.metric] for column in columns)], rows, "pipe")
    )
