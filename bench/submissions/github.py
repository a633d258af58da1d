"""The few calls to GitHub's API that a submission's comment needs."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any
from urllib.parse import quote

import requests

from bench.errors import BenchError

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
        # Searched among the open ones, since a workflow_run event names none for a fork.
        return [pull["number"] for pull in self._pages("pulls", state="open") if pull["head"]["sha"] == commit]

    def pull(self, number: int) -> Any:
        return self._call("GET", f"pulls/{number}")

    def changed_files(self, number: int) -> list[Any]:
        return list(self._pages(f"pulls/{number}/files"))

    def file_at(self, path: str, commit: str) -> bytes:
        found = self._call("GET", f"contents/{quote(path)}", params={"ref": commit})
        return base64.b64decode(found.get("content", "")) if isinstance(found, dict) else b""

    def set_comment(self, number: int, text: str) -> None:
        """Post the pull request's one comment, or update it."""
        body = {"body": f"{MARKER}\n{text}"}
        for comment in self._pages(f"issues/{number}/comments"):
            if comment["user"]["login"] == BOT and comment["body"].startswith(MARKER):
                self._call("PATCH", f"issues/comments/{comment['id']}", json=body)
                return
        self._call("POST", f"issues/{number}/comments", json=body)
