"""As much of the Hugging Face hub's protocol as a download needs, served on loopback."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c0ffee" + "0" * 34


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests += 1
        listing = re.fullmatch(r"/api/models/([^/]+/[^/?]+)(/revision/\w+)?(\?.*)?", self.path)
        file = re.fullmatch(r"/([^/]+/[^/]+)/resolve/[^/]+/(.+)", self.path)
        body = None
        if listing and listing[1] in hub.repositories:
            siblings = [{"rfilename": name} for name in hub.repositories[listing[1]]]
            body = json.dumps({"id": listing[1], "sha": COMMIT, "siblings": siblings}).encode()
        elif file:
            body = hub.repositories.get(file[1], {}).get(file[2])
            if body is not None and self.command == "GET":
                hub.downloads.append(file[2])
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Length", str(len(body or b"")))
        self.send_header("ETag", hashlib.sha256(body or b"").hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body or b"")

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def local_hub():
    """Fill its `repositories` with {id: {file name: bytes}}."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as hub:
        hub.repositories, hub.downloads, hub.requests = {}, [], 0
        hub.url = f"http://127.0.0.1:{hub.server_port}"
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
