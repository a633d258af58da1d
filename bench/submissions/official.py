"""The official board: the published results of submitted models and of the baselines."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from bench.analysis.boards import Entry, gather
from bench.analysis.published import FILE_NAME, pack
from bench.models.identity import BASELINE_REVISION, TFIDF, TYPING
from bench.results import store
from bench.results.schema import ModelInfo
from bench.results.standard import why_unofficial
from bench.results.store import Stored
from bench.storage import writing
from bench.submissions.files import Submission

BASELINES = {
    TFIDF: BASELINE_REVISION,
    TYPING: BASELINE_REVISION,
    "random:FacebookAI/roberta-base": "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
}
RUN_BY = {"maintainers": "the maintainers", "ci": "the project's CI"}


def revisions(submissions: Iterable[Submission]) -> dict[str, str]:
    return BASELINES | {submission.model: submission.revision for submission in submissions}


def on_board(results: Iterable[Stored], submissions: Sequence[Submission]) -> list[Stored]:
    wanted = revisions(submissions)

    def is_submitted(model: ModelInfo) -> bool:
        # A submission is known by the name in its file, whatever the Hub calls it since.
        return wanted.get(model.id) == model.revision or (
            not model.source and model.checkpoints.items() <= wanted.items()
        )

    return [each for each in results if is_submitted(each.result.model)]


def _trained_on(submissions: Sequence[Submission]) -> dict[str, Sequence[str]]:
    return {each.model: each.seen_tasks for each in submissions if each.trained_on}


def entries_of(results: Iterable[Stored], submissions: Sequence[Submission]) -> list[Entry]:
    return gather(on_board(results, submissions), _trained_on(submissions))


def published(leaderboard: Path) -> list[Stored]:
    return store.load_all(leaderboard / "results", may_be_empty=True)


def publish(leaderboard: Path, submissions: Sequence[Submission], new: Sequence[Stored], run_by: str) -> int:
    """Add new results, remove withdrawn models', and pack them for the wheel. Returns how many were added.

    Results of an earlier card or protocol version stay: they are still comparable among themselves.
    """
    old = published(leaderboard)
    kept = on_board(old, submissions)
    have = {each.result.key for each in kept}
    added = [
        each for each in on_board(new, submissions) if each.result.key not in have and not why_unofficial(each.result)
    ]
    for stored in added:
        store.put(leaderboard / "results" / run_by, stored.result, stored.evidence_bytes())
    for path in {each.path for each in old} - {each.path for each in kept}:
        store.load(path).evidence_path.unlink(missing_ok=True)
        path.unlink()
    official = [stored for stored in published(leaderboard) if not why_unofficial(stored.result)]
    with writing(leaderboard / FILE_NAME) as file:
        file.write(pack(official, _trained_on(submissions), leaderboard / FILE_NAME))
    return len(added)
