"""A stand-in for the Hugging Face hub on loopback, which the real client talks to."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Hub:
    def __init__(self):
        self.repos, self.gated, self.failing, self.downloads, self.requests = {}, set(), set(), [], 0
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def add(self, repo, files, commit="a" * 40):
        """The commit becomes the repository's main branch."""
        self.repos.setdefault(repo, {}).update({commit: (commit, files), "main": (commit, files)})

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server.hub, unquote(urlsplit(self.path).path)
        hub.requests += 1
        match = re.fullmatch(
            r"(?:/api)?(?:/datasets|/models)?/([^/]+/[^/]+)(?:/(revision|tree|resolve)/([^/]+)/?(.*))?", path
        )
        repo, action, revision, name = match.groups() if match else [None] * 4
        if repo not in hub.repos:
            return self._send(404, headers={"X-Error-Code": "RepoNotFound"})
        if (revision or "main") not in hub.repos[repo]:
            return self._send(404, headers={"X-Error-Code": "RevisionNotFound"})
        commit, files = hub.repos[repo][revision or "main"]
        if action == "tree":
            listing = [{"type": "file", "path": n, "size": len(data), "oid": _oid(data)} for n, data in files.items()]
            return self._send(200, json.dumps(listing).encode())
        if action != "resolve":
            return self._send(200, json.dumps({"id": repo, "sha": commit}).encode())
        if repo in hub.gated:
            return self._send(403, headers={"X-Error-Code": "GatedRepo"})
        if name in hub.failing:
            return self._send(400)
        if self.command == "GET":
            hub.downloads.append(name)
        return self._send(200, files[name], {"X-Repo-Commit": commit, "ETag": f'"{_oid(files[name])}"'})

    def do_HEAD(self):
        self.do_GET()

    def _send(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def _oid(data):
    return hashlib.sha1(data).hexdigest()
