"""Loopback stand-ins for the Hugging Face Hub and for GitHub's API."""

import base64
import hashlib
import json
import re
import subprocess
from urllib.parse import parse_qs, unquote, urlsplit

COMMIT = "c0ffee" + "0" * 34


def git(folder, *words):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    return subprocess.check_output(["git", *identity, *words], cwd=folder, text=True, stderr=subprocess.STDOUT).strip()


class Hub:
    """Serves one folder as a model, under whatever name is asked for."""

    def __init__(self, folder):
        self.folder, self.record = folder, {}

    def __call__(self, method, path, body):
        path = urlsplit(path).path
        if asked := re.fullmatch(r"/api/models/(.+?)(?:/revision/(.+))?", path):
            if asked[2] not in (None, COMMIT):
                return 404, b"{}", {"X-Error-Code": "RevisionNotFound"}
            files = [{"rfilename": file.name, "size": file.stat().st_size} for file in self.folder.iterdir()]
            return 200, json.dumps({"id": asked[1], "sha": COMMIT, "siblings": files} | self.record).encode()
        file = self.folder / path.rsplit("/", 1)[1]
        if not file.is_file():
            return 404, b"{}"
        return (
            200,
            file.read_bytes(),
            {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(file.read_bytes()).hexdigest()},
        )


class GitHub:
    """One pull request, whose head is a branch of a real repository."""

    def __init__(self, repository):
        self.repository, self.branch, self.base, self.comments = repository, "submission", "main", []

    def _files(self):
        lines = git(self.repository, "diff", "--name-status", f"{self.opened_at}...{self.branch}").splitlines()
        return [
            {"filename": names[-1], "status": "removed" if status == "D" else "modified"}
            | ({"previous_filename": names[0]} if names[1:] else {})
            for status, *names in (line.split("\t") for line in lines)
        ]

    def __call__(self, method, address, body):
        path, query = (
            urlsplit(address).path.removeprefix("/repos/org/board/"),
            parse_qs(urlsplit(address).query),
        )
        pull = {
            "number": 7,
            "head": {"sha": git(self.repository, "rev-parse", self.branch)},
            "changed_files": len(self._files()),
            "base": {"ref": self.base, "repo": {"default_branch": "main"}},
        }
        if method == "POST":
            self.comments.append(
                {"id": len(self.comments), "user": {"login": "github-actions[bot]"}} | json.loads(body)
            )
        elif method == "PATCH":
            self.comments[int(path.rsplit("/", 1)[1])] |= json.loads(body)
        elif path.startswith("contents/"):
            content = git(self.repository, "show", f"{query['ref'][0]}:{unquote(path.removeprefix('contents/'))}")
            return 200, json.dumps({"content": base64.b64encode(content.encode()).decode()}).encode()
        others = [{"number": 100 + number, "head": {"sha": "0" * 40}} for number in range(120)]
        lists = {"pulls": [*others, pull], "pulls/7/files": self._files(), "issues/7/comments": self.comments}
        if method == "GET" and path in lists:
            start = 100 * (int(query["page"][0]) - 1)
            return 200, json.dumps(lists[path][start : start + 100]).encode()
        return 200, json.dumps(pull).encode()
