"""Everything that `bench submission validate` checks."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bench.errors import InputError
from bench.submissions.files import SUFFIXES, Submission, read_submission, refuse_duplicates
from bench.submissions.hub import check_on_hub


def validate_files(files: Sequence[Path], offline: bool = False) -> list[Submission]:
    found = {path.resolve(): read_submission(path) for path in files}
    names, others = {each.model.lower() for each in found.values()}, {}
    for folder in {path.parent for path in found}:
        for path in (path for suffix in SUFFIXES for path in sorted(folder.glob(f"*{suffix}"))):
            # A neighbour's own faults are not this file's.
            with suppress(InputError):
                if path not in found and (other := read_submission(path)).model.lower() in names:
                    others[path] = other
    refuse_duplicates(others | found)
    for submission in () if offline else found.values():
        check_on_hub(submission)
    return [found[path.resolve()] for path in files]
