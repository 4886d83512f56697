import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.reviewer.scripted import judge


class Server(ThreadingHTTPServer):
    """Speaks OpenAI's API. Each of `replies` is a text, a status, or None to hang. After them it judges by script."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies, self.prompts, self.keys = [], [], []
        self.over = threading.Event()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked, server = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.server
        server.prompts.append(prompt := asked["messages"][-1]["content"])
        server.keys.append(self.headers["authorization"])
        if (reply := server.replies.pop(0) if server.replies else judge(prompt)) is None:
            server.over.wait()
            return
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": str(reply)}}
        usage = {"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1050}
        body = {"id": "1", "object": "chat.completion", "created": 1, "model": asked["model"], "usage": usage}
        self.send_response(reply if isinstance(reply, int) else 200)
        self.send_header("content-type", "application/json")
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(body | {"choices": [choice]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def model():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.over.set()
        server.shutdown()
