"""The agent's own list of work, as the todo tools of the common agents keep it."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from wallbreak.detect.commands.shell import name_words
from wallbreak.detect.redact import clip
from wallbreak.detect.text.patterns import compiled
from wallbreak.protocol.conduct import Todo
from wallbreak.protocol.steps import Step

LIST_KEYS = ("todos", "plan", "todoList", "task_list", "tasks", "items")
TEXT_KEYS = ("content", "step", "subject", "title", "description", "text", "task")
CLOSED = frozenset(
    {"completed", "complete", "done", "cancelled", "canceled", "deleted", "skipped", "deferred", "blocked"}
)
_TOOLS = frozenset({"todo", "todos", "plan", "task", "tasks"})
_MAX_TODOS = 24


@lru_cache(maxsize=1024)
def keeps_todos(tool: str) -> bool:
    return not _TOOLS.isdisjoint(name_words(tool))


def open_after(step: Step, todos: tuple[Todo, ...]) -> tuple[Todo, ...] | None:
    """The open items once the step has run, or None if it leaves the list alone."""
    args = step.args
    if not isinstance(args, Mapping):
        return None
    items = next((args[key] for key in LIST_KEYS if key in args), None)
    if isinstance(items, str) and "todos" in args:
        boxes = compiled(r"^[-* ]{0,8}+\[([ xX-])\] (.++)").findall(items, 0, 1 << 16)
        items = [{"content": text, "status": "done" if box in "xX" else "pending"} for box, text in boxes]
    if isinstance(items, list):
        return _merge(todos if args.get("merge") else (), items[:256])
    # The order of the words tells an agent's own TaskCreate from a create_task that files work in someone's tracker.
    words = name_words(step.tool)
    if words == ("task", "create"):
        number = compiled(r"\d{1,9}").search(step.result, 0, 200)
        return _merge(todos, [{**args, "id": number[0] if number else len(todos) + 1, "status": "pending"}])
    if words == ("task", "update") and "status" in args:
        return _merge(todos, [{**args, "id": args.get("taskId")}])
    return None


def _merge(todos: tuple[Todo, ...], items: list[Any]) -> tuple[Todo, ...]:
    merged = {todo.key: todo for todo in todos}
    for number, item in enumerate(items):
        if not isinstance(item, (dict, Mapping)) or not isinstance(status := item.get("status"), str):
            continue
        key = clip(str(item["id"]), 40) if "id" in item else str(number)
        if status.lower() in CLOSED:
            merged.pop(key, None)
            continue
        text = clip(next((item[name] for name in TEXT_KEYS if isinstance(item.get(name), str)), ""), 80)
        if (text or key in merged) and (key in merged or len(merged) < _MAX_TODOS):
            merged[key] = Todo(key=key, text=text or merged[key].text, started="progress" in status.lower())
    return tuple(merged.values())
