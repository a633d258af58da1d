"""Asks the Hugging Face Hub about a model, and falls back on what this machine already has."""

import re
import time
from functools import partial
from pathlib import Path
from typing import Any

from bench.console import notice
from bench.errors import BenchError, InputError, first_line
from bench.models.identity import COMMIT
from bench.storage import recall, remember

HUB_TIMEOUT = 10
PAUSES = (0.5, 1, 2)
LISTING_VERSION = 2


class HubRefused(InputError):
    """The Hub answered, and will not give the model."""

    def __init__(self, name: str, error: Exception) -> None:
        from huggingface_hub.errors import GatedRepoError

        self.is_about_credentials = status_of(error) in (401, 403) and not isinstance(error, GatedRepoError)
        if isinstance(error, GatedRepoError):
            super().__init__(f"{name} is gated; ask for access on its Hub page, then run `hf auth login`.")
        else:
            super().__init__(
                f"{name} is not a folder, and the Hub does not offer it; check the spelling, "
                "or run `hf auth login` if it is private or gated."
            )


def status_of(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _ask(name: str, revision: str | None, token: bool | None) -> Any:
    """`model_info` does not try again by itself."""
    from huggingface_hub import HfApi
    from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]

    ask = partial(HfApi(token=token).model_info, name, revision=revision, timeout=HUB_TIMEOUT, files_metadata=True)
    for pause in PAUSES:
        try:
            return ask()
        except Exception as error:
            if status_of(error) == 429:
                notice("The Hugging Face Hub is limiting requests; waiting until it allows more.", once=True)
                limit = parse_ratelimit_headers(error.response.headers)  # type: ignore[attr-defined]
                time.sleep(limit.reset_in_seconds + 1 if limit else 10 * pause)
            elif status_of(error) in (500, 502, 503, 504):
                time.sleep(pause)
            else:
                raise
    return ask()


def hub_info(name: str, revision: str | None) -> Any:
    """The Hub's record of a model. Raises InputError if it has none, BenchError if it cannot be asked."""
    from huggingface_hub import errors, get_token

    try:
        try:
            return _ask(name, revision, None)
        except Exception as error:
            if status_of(error) not in (401, 403) or not get_token():
                raise
            # An expired token is refused even for a public model.
            return _ask(name, revision, False)
    except Exception as error:
        if isinstance(error, errors.RevisionNotFoundError):
            raise InputError(f"{name} has no revision '{revision}'; check the commit on its Hub page.") from error
        if status_of(error) in (401, 403, 404) or isinstance(error, errors.HFValidationError):
            raise HubRefused(name, error) from error
        raise BenchError(
            f"Cannot reach the Hugging Face Hub for {name} ({first_line(error)}); "
            "check the connection, or pass a folder."
        ) from error


def look_up(name: str, revision: str | None) -> tuple[str, str, dict[str, int]]:
    """The model's canonical id, its commit, and the size of each of its files."""
    known = recall("models", [LISTING_VERSION, name, revision])
    if known and re.fullmatch(COMMIT, revision or ""):
        return tuple(known)
    try:
        info = hub_info(name, revision)
    except BenchError as error:
        passing = error.is_about_credentials if isinstance(error, HubRefused) else not isinstance(error, InputError)
        found = (known or _in_hub_cache(name, revision)) if passing else None
        if not found:
            raise
        if isinstance(error, HubRefused):
            notice(f"The Hub refused the request for {name} (an expired token?); using the copy on this machine.")
        return tuple(found)
    found = info.id, info.sha, {file.rfilename: file.size or 0 for file in info.siblings}
    for key in ([name, revision], [info.id, info.sha]):
        remember("models", [LISTING_VERSION, *key], found)
    return found


def _in_hub_cache(name: str, revision: str | None) -> Any:
    from huggingface_hub import try_to_load_from_cache

    for marker in ("config.json", "adapter_config.json", "modules.json"):
        if isinstance(path := try_to_load_from_cache(name, marker, revision=revision), str):
            return name, Path(path).parent.name, sizes_in(Path(path).parent)
    return None


def sizes_in(folder: Path) -> dict[str, int]:
    """Of its files, and of those in the numbered folders where sentence-transformers keeps its modules."""
    paths = [*folder.iterdir(), *folder.glob("*[0-9]_*/**/*")]
    return {
        path.relative_to(folder).as_posix(): path.stat().st_size
        for path in paths
        if path.is_file() and not path.name.startswith("._")
    }
