"""An HTTP server on loopback that can go down and come back."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from wallbreak.local.temporal_program import free_port


class Receiver:
    def __init__(self):
        self.port = free_port()
        self.status = 200
        self.taken = []
        """The path and body of each request that got a 200."""
        self.tries = 0
        self.answering = threading.Event()
        """While it is clear, requests hang."""
        self.answering.set()
        self._server = None

    def __enter__(self):
        self.up()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.down()

    def up(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                receiver.tries += 1
                receiver.answering.wait()
                if (status := receiver.status) == 200:
                    receiver.taken.append((self.path, body))
                self.send_response(status)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def down(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
        self._server = None
