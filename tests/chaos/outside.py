"""The world beyond Wallbreak: a shop whose orders can be cancelled, and a webhook. Both write to the ledger."""

import asyncio
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.chaos.ledger import Ledger
from wallbreak import Inverse


async def _cancel(job, name, idempotency_key):
    # It takes a while on both sides of its effect, so that faults land before and after it.
    await asyncio.sleep(0.1)
    Ledger().write("undone", job, name=name, key=idempotency_key)
    await asyncio.sleep(0.1)


def _was_placed(job, name):
    return any(effect.name == name for effect in Ledger().read("effect"))


cancel_order = Inverse(_cancel, happened=_was_placed)


@contextmanager
def webhook(ledger):
    """Listens on loopback, and gives its Apprise URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            length = int(self.headers["Content-Length"])
            if len(body := self.rfile.read(length)) == length:  # Otherwise its sender was killed.
                message = json.loads(body)
                ledger.write("delivered", text=f"{message['title']}\n{message['message']}")
                self.send_response(200)
                self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"json://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
