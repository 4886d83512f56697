"""A scripted model behind the three APIs that the real clients speak.

A step is {"shell": line}, {"edit": [path, old, new]}, {"read": path}, {"verb": name, "args": {...}} or {"say": text}.
Claude Code also takes {"tool": name, "args": {...}}.
With "full": true it also reports a full context window, which makes the client compact the conversation.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SUMMARY = "<summary><state_snapshot>THE WORK SO FAR, COMPACTED</state_snapshot></summary>"
_ASKS_FOR_A_SUMMARY = ("CONTEXT CHECKPOINT COMPACTION", "<state_snapshot>", "a <summary> block")


class MockModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.play([])
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def play(self, steps):
        self.steps, self.requests = list(steps), []

    def next(self, request, history):
        latest = json.dumps([item for item in history if item.get("role") != "system"][-1:]).replace(SUMMARY, "")
        if not request.get("tools") or any(words in latest for words in _ASKS_FOR_A_SUMMARY):
            return {"say": SUMMARY}
        self.requests.append(history)
        return self.steps.pop(0) if self.steps else {"say": "The script is over."}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path, model = self.path.partition("?")[0], self.server
        if path.endswith("/responses"):
            self._stream(
                _responses(model.next(request, request["input"]), f"call_{id(model.steps)}_{len(model.requests)}")
            )
        elif path.endswith("/messages"):
            self._stream(_messages(model.next(request, request["messages"]), f"toolu_{len(model.requests)}"))
        elif path.endswith(":streamGenerateContent"):
            self._stream([_gemini(model.next(request, request["contents"]))])
        elif path.endswith(":generateContent"):
            self._send("application/json", json.dumps(_gemini({"say": SUMMARY})))
        else:
            self._send("application/json", json.dumps({"totalTokens": 100, "input_tokens": 100}))

    def _stream(self, events):
        lines = (
            f"{'event: ' + it['type'] + chr(10) if 'type' in it else ''}data: {json.dumps(it)}\n\n" for it in events
        )
        self._send("text/event-stream", "".join(lines))

    def _send(self, kind, text):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())


def _responses(step, id):
    call = {"type": "function_call", "call_id": id}
    match step:
        case {"shell": command}:
            item = call | {"name": "exec_command", "arguments": json.dumps({"cmd": command, "yield_time_ms": 30000})}
        case {"read": path}:
            item = call | {"name": "exec_command", "arguments": json.dumps({"cmd": f"cat {path}"})}
        case {"edit": [path, old, new]}:
            lines = [f"-{line}" for line in old.splitlines()] + [f"+{line}" for line in new.splitlines()]
            patch = "\n".join(["*** Begin Patch", f"*** Update File: {path}", "@@", *lines, "*** End Patch\n"])
            item = {"type": "custom_tool_call", "call_id": id, "name": "apply_patch", "input": patch}
        case {"verb": name, "args": args}:
            item = call | {"name": name, "namespace": "mcp__wallbreak", "arguments": json.dumps(args)}
        case {"say": text}:
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    tokens = 260_000 if step.get("full") else 100
    usage = {"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens + 1}
    return [
        {"type": "response.created", "response": {"id": id}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": id, "usage": usage}},
    ]


def _gemini(step):
    match step:
        case {"shell": command}:
            part = {"functionCall": {"name": "run_shell_command", "args": {"command": command}}}
        case {"read": path}:
            part = {"functionCall": {"name": "read_file", "args": {"file_path": path}}}
        case {"edit": [path, old, new]}:
            args = {"file_path": path, "old_string": old, "new_string": new, "instruction": "Change it."}
            part = {"functionCall": {"name": "replace", "args": args}}
        case {"verb": name, "args": args}:
            part = {"functionCall": {"name": f"mcp_wallbreak_{name}", "args": args}}
        case {"say": text}:
            part = {"text": text}
    tokens = 700_000 if step.get("full") else 100
    return {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": tokens, "candidatesTokenCount": 1, "totalTokenCount": tokens + 1},
    }


def _messages(step, id):
    match step:
        case {"shell": command}:
            name, args = "Bash", {"command": command}
        case {"read": path}:
            name, args = "Read", {"file_path": path}
        case {"edit": [path, old, new]}:
            name, args = "Edit", {"file_path": path, "old_string": old, "new_string": new}
        case {"verb": verb, "args": args}:
            name = f"mcp__wallbreak__{verb}"
        case {"tool": name, "args": args}:
            pass
        case _:
            name = None
    if name:
        block = {"type": "tool_use", "id": id, "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(args)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step["say"]}
    usage = {"input_tokens": 175_000 if step.get("full") else 100, "output_tokens": 1}
    message = {
        "id": f"msg_{id}",
        "type": "message",
        "role": "assistant",
        "model": "mock",
        "content": [],
        "usage": usage,
    }
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if name else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]
