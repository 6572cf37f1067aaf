"""Downloads, from a small server on the loopback address."""

import http.server
import threading
import time
from hashlib import sha256

import pytest

from kbinfer_loaders.download import download
from kbinfer_loaders.errors import LoadError

CONTENT = b"jar" * 1000
DIGEST = sha256(CONTENT).hexdigest()


@pytest.fixture
def served(monkeypatch):
    """The URL, the replies still to give (a status, or "cut"), the user agents, and the waits."""
    replies, agents, waits = [], [], []

    class Flaky(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            reply = replies.pop(0)
            agents.append(self.headers["User-Agent"])
            self.send_response(200 if reply == "cut" else reply)
            self.send_header("Content-Length", str(len(CONTENT)))
            if reply == 429:
                self.send_header("Retry-After", "40")
            self.end_headers()
            self.wfile.write(CONTENT[:100] if reply == "cut" else CONTENT)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(time, "sleep", waits.append)
    with http.server.HTTPServer(("127.0.0.1", 0), Flaky) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/a.jar", replies, agents, waits
        server.shutdown()


def test_it_names_itself_and_backs_off(served, tmp_path):
    url, replies, agents, waits = served
    replies += ["cut", 503, 403, 429, 200]
    download(url, DIGEST, tmp_path / "a.jar", "")
    assert (tmp_path / "a.jar").read_bytes() == CONTENT
    assert [agent.split("/")[0] for agent in agents] == ["kbinfer"] * 5
    assert [int(wait) for wait in waits] == [1, 2, 4, 40]


@pytest.mark.parametrize("failures", [["cut"] * 6, [404]])
def test_a_download_that_fails_is_never_kept(served, tmp_path, failures):
    url, replies, agents, _ = served
    replies += [*failures, 200]
    with pytest.raises(LoadError, match="the remedy"):
        download(url, DIGEST, tmp_path / "a.jar", "the remedy")
    assert (len(agents), list(tmp_path.iterdir())) == (len(failures), [])
