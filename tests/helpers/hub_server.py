"""The Hugging Face Hub, as far as downloads go, played by a server on loopback."""

import hashlib
import importlib
import os
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from huggingface_hub import constants

TOKEN = "hf_s3cr3tOfTheUser"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def _answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub = self.server
        if not (asked := re.fullmatch(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", self.path)):
            return self._answer(404)
        repository, revision, file = map(unquote, asked.groups())
        hub.requests.append((self.command, file))
        login = self.headers.get("Authorization")
        if hub.is_down:
            return self._answer(503)
        if login not in (None, f"Bearer {TOKEN}"):
            return self._answer(401, X_Error_Message="Invalid credentials in Authorization header")
        if repository in hub.gated:
            return self._answer(403, X_Error_Code="GatedRepo")
        if repository not in hub.revisions or (repository in hub.private and not login):
            return self._answer(401, X_Error_Code="RepoNotFound")
        if not (commit := hub.revisions[repository].get(revision)):
            return self._answer(404, X_Error_Code="RevisionNotFound")
        if (body := hub.files[commit].get(file)) is None:
            return self._answer(404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
        if self.command == "GET":
            hub.on_download(file)
        return self._answer(200, body, X_Repo_Commit=commit, ETag=f'"{hashlib.sha256(body).hexdigest()}"')

    do_HEAD = do_GET


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.revisions, self.files, self.requests = {}, {}, []
        self.private, self.gated, self.is_down = set(), set(), False
        self.on_download = lambda file: None

    def push(self, repository, folder, branch="main"):
        """Commit the files of `folder`, and return the commit."""
        commit = hashlib.sha1(str(len(self.files)).encode()).hexdigest()
        self.files[commit] = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
        self.revisions.setdefault(repository, {}).update({branch: commit, commit: commit})
        return commit


@contextmanager
def serving(home):
    """Point this process and its children at a new hub, with an empty cache in `home` and no token."""
    with Hub() as hub, pytest.MonkeyPatch.context() as patch:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        for name in list(os.environ):
            if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_")):
                patch.delenv(name)
        patch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        patch.setenv("HF_HOME", str(home))
        patch.setenv("no_proxy", "127.0.0.1")
        importlib.reload(constants)  # it reads the environment when it is imported
        try:
            yield hub
        finally:
            hub.shutdown()
