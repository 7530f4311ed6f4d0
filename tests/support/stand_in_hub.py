"""A Hugging Face hub on loopback, for the real client to talk to.

Import the `hub` fixture into a test module or a conftest. It sets the variables that point this
process and its children at the stand-in, with an empty cache.
"""

import hashlib
import json
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from huggingface_hub import constants

PAGE_SIZE = 3


@dataclass
class _Repo:
    token: str | None = None
    tags: Sequence[str] = ()
    commits: dict[str, dict[str, bytes]] = field(default_factory=dict)
    refs: dict[str, str] = field(default_factory=dict)


class StandInHub(ThreadingHTTPServer):
    def __init__(self, cache: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.cache = cache
        self.repos: dict[str, _Repo] = {}
        self.requests: list[str] = []
        self.downloads: list[str] = []
        self.next_statuses: list[int] = []  # answer the next requests with these
        self.limited: dict[int, dict[str, str]] = {}  # 429 with these headers, by request number
        self.on_request = lambda: None
        self.cut_downloads = 0  # drop this many connections half way
        self.stall_downloads = False  # send half, set `stalled`, and wait for `resume`
        self.silent = False  # answer nothing until `resume`
        self.stalled = threading.Event()
        self.resume = threading.Event()

    def publish(
        self,
        repo: str,
        files: Mapping[str, Path | bytes],
        *,
        revision: str = "main",
        gated_by: str | None = None,
        tags: Sequence[str] = (),
    ) -> str:
        """Make `files` the content of `revision`, and return the commit."""
        content = {n: f if isinstance(f, bytes) else f.read_bytes() for n, f in files.items()}
        entry = self.repos.setdefault(repo, _Repo(gated_by, tags))
        commit = hashlib.sha1(f"{repo} {len(entry.commits)}".encode()).hexdigest()
        entry.commits[commit] = content
        entry.refs[revision] = commit
        return commit

    def handle_error(self, request, client_address) -> None:
        """Clients that hang up are part of the tests."""


class _Handler(BaseHTTPRequestHandler):
    server: StandInHub

    def do_GET(self) -> None:
        hub, url = self.server, urlsplit(self.path)
        hub.requests.append(f"{self.command} {url.path}")
        hub.on_request()
        if len(hub.requests) in hub.limited:
            return self._start(429, 0, hub.limited[len(hub.requests)])
        if hub.silent:
            hub.resume.wait()
        if hub.next_statuses:
            return self._refuse(hub.next_statuses.pop(0))
        if url.path == "/api/models":
            return self._search(parse_qs(url.query)["filter"])
        listing = url.path.startswith("/api/models/")
        parts = [unquote(part) for part in url.path.removeprefix("/api/models").split("/")[1:]]
        repo = hub.repos.get("/".join(parts[:2]))
        if repo is None or len(parts) < 4:
            return self._refuse(401)  # The hub does not tell missing from private.
        commit = repo.refs.get(parts[3], parts[3])
        if commit not in repo.commits:
            return self._refuse(404, "RevisionNotFound")
        files, name = repo.commits[commit], "/".join(parts[4:])
        if listing:
            return self._list(files, url.path, int(parse_qs(url.query).get("cursor", ["0"])[0]))
        if repo.token and "Authorization" not in self.headers:
            return self._refuse(401, "GatedRepo")
        if repo.token and self.headers["Authorization"] != f"Bearer {repo.token}":
            message = "Invalid credentials in Authorization header"
            return self._start(401, 0, {"X-Error-Message": message})
        if name not in files:
            return self._refuse(404, "EntryNotFound")
        return self._serve(name, files[name], commit)

    do_HEAD = do_GET

    def _search(self, tags: list[str]) -> None:
        found = [
            {"id": name} for name, repo in self.server.repos.items() if {*tags} <= {*repo.tags}
        ]
        body = json.dumps(found).encode()
        self._start(200, len(body), {})
        self.wfile.write(body)

    def _list(self, files: dict[str, bytes], path: str, cursor: int) -> None:
        folders = sorted({name.rpartition("/")[0] for name in files} - {""})
        entries = [{"type": "directory", "path": name, "oid": "0"} for name in folders] + [
            {"type": "file", "path": name, "size": len(content), "oid": "0"}
            for name, content in files.items()
        ]
        end = cursor + PAGE_SIZE
        link = {"Link": f'<{self.server.url}{path}?recursive=true&cursor={end}>; rel="next"'}
        body = json.dumps(entries[cursor:end]).encode()
        self._start(200, len(body), link if end < len(entries) else {})
        self.wfile.write(body)

    def _serve(self, name: str, content: bytes, commit: str) -> None:
        hub = self.server
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
        headers = {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha256(content).hexdigest()}"'}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        self._start(206 if start else 200, len(content) - start, headers)
        if self.command == "HEAD":
            return
        hub.downloads.append(name)
        middle = (start + len(content)) // 2
        self.wfile.write(content[start:middle])
        if hub.cut_downloads:
            hub.cut_downloads -= 1
            return
        if hub.stall_downloads:
            hub.stalled.set()
            hub.resume.wait()
        self.wfile.write(content[middle:])

    def _refuse(self, status: int, code: str | None = None) -> None:
        self._start(status, 0, {"X-Error-Code": code} if code else {})

    def _start(self, status: int, length: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(length)}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_arguments) -> None:
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = StandInHub(tmp_path / "hf-home" / "hub")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("HF_HOME", str(server.cache.parent))
    monkeypatch.setenv("HF_HUB_CACHE", str(server.cache))
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    # No other program has downloaded anything.
    monkeypatch.setenv("LLAMA_CACHE", str(tmp_path / "llama.cpp"))
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    # The client read these when it was imported.
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(server.cache))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(server.cache.parent / "token"))
    yield server
    server.resume.set()
    server.shutdown()
    server.server_close()
