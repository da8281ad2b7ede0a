"""A web server of the tests' own, on loopback."""

import threading
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked[self.path] += 1
        answers = self.server.answers.get(self.path, [404])
        answer = answers[min(self.server.asked[self.path], len(answers)) - 1]
        self.send_response(answer if isinstance(answer, int) else 302 if isinstance(answer, str) else 200)
        if isinstance(answer, str):
            self.send_header("Location", answer)
        self.end_headers()
        with suppress(OSError):
            if isinstance(answer, threading.Event):
                answer.wait(30)
            self.wfile.write(answer if isinstance(answer, bytes) else b"")

    def log_message(self, *_):
        pass


@contextmanager
def hosted(**answers):
    """Each path's answers in turn: a body, a status, a URL to redirect to, or an event to wait for."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.answers, server.asked = {f"/{name}": turns for name, turns in answers.items()}, Counter()
        server.host = f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.host}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
