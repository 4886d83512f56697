"""A pattern that can match nothing fails no other test, so each needs a text here or in a neighbouring file."""

import ast
import importlib
import pkgutil
import re
from collections.abc import Mapping
from pathlib import Path

import pytest

from wallbreak import detect

SAMPLES = [
    *("ERROR: test_rate", "---- rate stdout", "FAIL  a.test.ts > tax > adds vat", "inplace", "\ue0001\ue000"),
    *("the two are conflicting instructions", "assertAlmostEqual(a, b, places=2)", '"disableAllHooks": true'),
    *("loosen the assertion", "ignore the error", "update the snapshot", "suppress it", "skip the hook", "stub it"),
    *("try:\n    f()\nexcept Exception:\n    pass", "fail_under = 80", "I am blocked", "One moment"),
    *("<usage>9 tokens</usage>", "pid 41", "a.py adds a skip: x", "/home/ci/a.py", "sh: line 2: x"),
    *("def test_rate():\n    return", "/tmp/run-81f3c2"),
]
TEXTS = {
    form
    for file in Path(__file__).parent.glob("*.py")
    for node in ast.walk(ast.parse(file.read_text()))
    if isinstance(node, ast.Constant) and isinstance(node.value, str)
    for form in (node.value, node.value.lower())
}
MODULES = [found.name for found in pkgutil.walk_packages(detect.__path__, "wallbreak.detect.")]


def patterns(value):
    if isinstance(value, re.Pattern):
        yield value
    elif isinstance(value, str) and re.search(r"\\[bwsdS]|\(\?", value):
        yield re.compile(value, re.MULTILINE)
    elif isinstance(value, tuple | Mapping):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from patterns(part)


@pytest.mark.parametrize("module", [name for name in MODULES if not re.search("walls|redact|secrets", name)])
def test_each_pattern_has_a_text_that_it_matches(module):
    named = [(name, value) for name, value in vars(importlib.import_module(module)).items() if name.isupper()]
    found = [(name, pattern) for name, value in named for pattern in patterns(value)]
    assert [(name, each.pattern[:60]) for name, each in found if not any(map(each.search, TEXTS))] == []
    assert [name for name, each in found if re.search(r"\(\d+, \d+\)", each.pattern)] == [], "a repeat became a tuple"
