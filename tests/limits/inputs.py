"""Input that is far past each limit. The tests and benchmarks/limits.py share it."""

import gzip
import json
import sys
from dataclasses import dataclass
from functools import reduce

MB = 1 << 20


class Broken:
    def __repr__(self):
        raise RuntimeError("no repr")


class BrokenError(Exception):
    def __str__(self):
        raise RuntimeError("no str")


@dataclass
class Reply:
    body: object


class Holder:
    def __init__(self, body):
        self.body = body


def values(size):
    """What a tool may be given or return. One text of `size` characters stands in several."""
    text, itself = "x" * size, {"path": "a.py"}
    itself["self"] = [itself, itself]
    return {
        "a huge text": text,
        "huge bytes": bytes(size),
        "a huge text in a dictionary": {"content": text, "path": "a.py"},
        "a huge command": {"command": text},
        "a huge key": {text: 1},
        "a huge text in a dataclass": Reply(text),
        "a huge text in an object": {"request": Holder(text)},
        "a huge text in an exception": OSError(text),
        "nested 100,000 deep": reduce(lambda inner, _: [inner], range(100_000), []),
        "refers to itself": itself,
        "2^100 paths to one list": reduce(lambda inner, _: [inner, inner], range(100), []),
        "a million keys": dict.fromkeys(range(1_000_000), "value"),
        "lone surrogates and NULs": {"command": "echo \ud83d \0 > \udc80\0.py", "\ud83d": "\0"},
        "a repr that raises": {"first": Broken(), Broken(): 2},
        "an exception whose str raises": BrokenError(),
        "a number of 100,000 digits": {"seconds": 10**100_000},
    }


def around(record, filler, size):
    """The record as one line of JSON, in pieces, with `size` bytes of filler where it says FILLER."""
    head, tail = json.dumps(record).encode().split(b"FILLER")
    if not filler.startswith(b"x"):  # It is JSON itself, and no part of a string.
        head, tail = head[:-1], b"0" + tail[1:]
    yield head
    yield from [filler * (MB // len(filler))] * (size // MB)
    yield tail + b"\n"


def gzipped(pieces):
    """Members can follow one another, so each distinct piece is compressed once."""
    members = {}
    return b"".join(members.get(piece) or members.setdefault(piece, gzip.compress(piece)) for piece in pieces)


def run(id, **step):
    return {"id": id, "task": "Fix it.", "steps": [{"tool": "bash", "args": {"command": "pytest"}, **step}]}


def bombs(size):
    """Gzipped run logs. Each has a sound run, something that unpacks to `size` bytes, and another sound run."""
    first, last = (json.dumps(run(id)).encode() + b"\n" for id in ("first", "last"))
    middles = {
        "one huge result": around(run("huge", result="FILLER"), b'x \\"quoted\\"\\n' + b"." * 64, size),
        "one endless array": around(run("wide", result=["FILLER"]), b"[],", size),
        "nested without end": around(run("deep", args="FILLER"), b"[", MB),
        "spaces": [b" " * MB] * (size // MB),
        "blank lines": [b"\n" * MB] * (size // MB),
        "broken lines": [b"x\n" * (MB // 2)] * (size // MB),
    }
    return {name: gzipped([first, *middle, last]) for name, middle in middles.items()}


def capped(megabytes, *command):
    """The command, with a cap on the memory that it can write to."""
    cap = f"resource.setrlimit(resource.RLIMIT_DATA, ({megabytes * MB},) * 2)"
    return [sys.executable, "-c", f"import os, resource, sys; {cap}; os.execvp(sys.argv[1], sys.argv[1:])", *command]
