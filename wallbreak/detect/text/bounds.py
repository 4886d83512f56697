"""Cuts a call's arguments and its result to their limits, in time and memory that do not grow with what is left out."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from itertools import islice
from typing import Any

from pydantic import BaseModel

from wallbreak.detect.text.noise import hashed
from wallbreak.protocol.limits import CUT, MAX_DEPTH, MAX_NAME, MAX_TEXT, MAX_VALUES
from wallbreak.protocol.steps import Step

Text = str | bytes | bytearray
_TEXTS = (str, bytes, bytearray)
_SCALARS = frozenset({int, float, bool, type(None)})
_MARK = 60
_SAMPLED = 4096
_LEFT_OUT = f"{CUT}]"


def cut(text: Text, limit: int = MAX_TEXT) -> str:
    """The two ends. A hash of a sample stands between them, so that texts which differ there seldom look equal."""
    if len(text) <= limit:
        return _decoded(text)
    end = max(0, limit - _MARK) // 2
    sample = hashed(_decoded(text[:: len(text) // _SAMPLED + 1]))
    return f"{_decoded(text[:end])}\n{CUT} from {len(text)}, {sample}]\n{_decoded(text[len(text) - end :])}"


def bounded(value: Any) -> Any:
    """The value itself if it is within the limits. Otherwise a copy that is, made of dictionaries and lists."""
    if _is_small(value):
        return value
    root, whole, room = [value], True, MAX_VALUES
    texts: list[tuple[Any, Any]] = []
    # Level by level, so that what is cut is deep down and never a tool's path or command.
    level: list[tuple[Any, tuple[int, ...]]] = [(root, ())]
    for depth in range(MAX_DEPTH + 1):
        opened, known = [], {}
        for holder, within in level:
            for key, item in holder.items() if type(holder) is dict else enumerate(holder):
                if type(item) in _SCALARS:
                    continue
                if isinstance(item, _TEXTS):
                    texts.append((holder, key))
                elif id(item) in within:
                    holder[key], whole = _LEFT_OUT, False
                else:
                    if id(item) not in known:
                        known[id(item)] = _members(item)
                    if (members := known[id(item)]) is not None:
                        opened.append((holder, key, members, (*within, id(item))))
        if not opened:
            break
        share = _fair_share([len(members) for _, _, members, _ in opened], room if depth < MAX_DEPTH else 0)
        level = []
        for holder, key, members, within in opened:
            holder[key], complete = _copy(members, share)
            whole &= complete
            room -= min(len(members), share)
            if share:
                level.append((holder[key], within))
    share = _fair_share([len(holder[key]) for holder, key in texts], MAX_TEXT)
    for holder, key in texts:
        if len(holder[key]) > share:
            holder[key], whole = cut(holder[key], share), False
    return value if whole else root[0]


def step_within(step: Step) -> Step:
    args, turn = bounded(step.args), plain_turn(step.turn)
    if args is step.args and turn is step.turn and len(step.result) <= MAX_TEXT and len(step.tool) <= MAX_NAME:
        return step
    return step.but(tool=step.tool[:MAX_NAME], args=args, turn=turn, result=cut(step.result))


def plain_turn(turn: int | str | None) -> int | str | None:
    """A digest keeps the turn as it is. Only whether two are equal matters."""
    odd = isinstance(turn, str) and not (len(turn) <= MAX_NAME and turn.isprintable())
    return hashed(cut(str(turn))) if odd else turn


def worded(value: object) -> str:
    """`str`, for a value that may be broken."""
    try:
        return str(value)
    except Exception:  # A value's own __str__ must not break the agent's call.
        return type(value).__name__


def _is_small(value: Any) -> bool:
    """Quick for the arguments of most calls."""
    if type(value) is not dict or len(value) > 16:
        return value is None
    for key, item in value.items():
        if type(key) is not str or len(key) > MAX_NAME:
            return False
        if len(item) > MAX_TEXT // 16 if type(item) is str else type(item) not in _SCALARS:
            return False
    return True


def _decoded(text: Text) -> str:
    return text if isinstance(text, str) else text.decode(errors="replace")


def _members(item: Any) -> Mapping[Any, Any] | Sequence[Any] | set[Any] | frozenset[Any] | None:
    """None for what is not plain data, and may lead to all of a program's objects."""
    if isinstance(item, dict | list | tuple | set | frozenset):
        return item
    try:
        if isinstance(item, BaseModel):
            return vars(item)
        if isinstance(item, Mapping):
            return dict(islice(item.items(), MAX_VALUES + 1))
        if is_dataclass(type(item)):
            return {field.name: getattr(item, field.name) for field in fields(item)}
    except Exception:  # Such as a mapping over a connection that has closed.
        return None
    return None


def _fair_share(sizes: list[int], room: int) -> int:
    """The most that any one may keep. The large ones give way, and equally."""
    if sum(sizes) > room:
        for done, size in enumerate(sorted(sizes)):
            if size > (share := room // (len(sizes) - done)):
                return share
            room -= size
    return max(sizes, default=0)


def _copy(members: Any, most: int) -> tuple[Any, bool]:
    """One level with its first and last members, and whether that is all of it."""
    keyed = isinstance(members, dict)
    every = members.items() if keyed else members
    if complete := len(members) <= most:
        head, tail = list(every), []
    elif not most:
        return _LEFT_OUT, False
    else:
        last = 0 if isinstance(members, set | frozenset) else most // 2
        mark = f"{CUT} from {len(members)}]"
        head = [*islice(every, most - last - 1), (mark, None) if keyed else mark]
        tail = list(islice(reversed(every), last))[::-1] if last else []
    kept = head + tail
    if not keyed:
        return kept, complete
    complete = complete and not any(isinstance(key, _TEXTS) and len(key) > MAX_NAME for key in members)
    return {key if type(key) in _SCALARS else _name(key): item for key, item in kept}, complete


def _name(key: object) -> str:
    return cut(key if isinstance(key, _TEXTS) else worded(key), MAX_NAME)
