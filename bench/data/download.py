"""Downloads one file, with retries for passing faults and none for a host that cannot be reached."""

import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

import requests

from bench.console import progress
from bench.data.tables import check_size
from bench.errors import DataUnavailable, InputError
from bench.storage import replacing

ATTEMPTS = 3
RETRY_PAUSE = 0.5
CONNECT_TIMEOUT = 3
READ_TIMEOUT = 20
UNREACHABLE_FOR = 60

_unreachable_since: dict[str, float] = {}


def download(url: str, target: Path, verify: Callable[[Path], None]) -> None:
    """Save `url` as `target`, which appears only once `verify` has passed it."""
    host = urlsplit(url).netloc
    problem = f"{host} cannot be reached"
    for attempt in range(ATTEMPTS):
        if time.monotonic() - _unreachable_since.get(host, -UNREACHABLE_FOR) < UNREACHABLE_FOR:
            break
        time.sleep(RETRY_PAUSE * attempt)
        try:
            with replacing(target) as scratch:
                _save(url, scratch, target.name)
                verify(scratch)
            return
        except requests.HTTPError as error:
            status = error.response.status_code if error.response is not None else 0
            problem = f"{host} answered {status}"
            if status < 500 and status != 429:
                break
        except requests.RequestException as error:
            # urllib3 gives a reason only when no connection was made at all.
            if error.args and hasattr(error.args[0], "reason"):
                _unreachable_since[host] = time.monotonic()
            else:
                problem = f"the connection to {host} broke"
        except InputError as error:
            problem = str(error).rstrip(".")
    raise DataUnavailable(f"Could not download {target.name}: {problem}.")


def _save(url: str, path: Path, name: str) -> None:
    with requests.get(url, stream=True, timeout=(CONNECT_TIMEOUT, READ_TIMEOUT)) as response:
        response.raise_for_status()
        total = int(response.headers.get("Content-Length", 0))
        with path.open("wb") as file, progress(name, total or None, "B") as bar:
            for block in response.iter_content(1 << 20):
                bar.update(file.write(block))
                check_size(max(total, file.tell()), name)
