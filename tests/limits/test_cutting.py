"""What is kept of a value that is past a limit."""

import json
from enum import Enum

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wallbreak.detect.text.bounds import bounded
from wallbreak.detect.walls import reply_block
from wallbreak.detect.watch import Watch
from wallbreak.edge import raw
from wallbreak.errors import UsageError
from wallbreak.protocol.limits import CUT, MAX_BLOCK, MAX_DEPTH, MAX_EDIT, MAX_TEXT, MAX_VALUES
from wallbreak.protocol.policy import Policy
from wallbreak.protocol.steps import Step
from wallbreak.transcripts.oversize import shrunk


def digest(args=None, result="", tool="fetch", exit_code=None):
    return Watch("", Policy()).digest(raw.RawCall(tool, args).ended(result, None, exit_code))


def nested(depth):
    return json.loads("[" * depth + "1" + "]" * depth)


@pytest.mark.parametrize(
    ("make", "limit"),
    [(lambda n: ["x" * n], MAX_TEXT), (lambda n: list(range(n)), MAX_VALUES), (nested, MAX_DEPTH)],
    ids=["text", "values", "depth"],
)
def test_a_value_is_cut_only_past_its_limit(make, limit):
    assert bounded(within := make(limit)) is within
    assert CUT in json.dumps(bounded(make(limit + 1)))


def test_what_is_large_gives_way_to_what_is_small():
    kept = bounded({"rows": list(range(100_000)), "content": "x" * 3 * MAX_TEXT, "path": "a.py", "tags": ["a", "b"]})
    assert (kept["path"], kept["tags"], kept["rows"][0], kept["rows"][-1]) == ("a.py", ["a", "b"], 0, 99_999)


def test_the_error_at_the_end_of_a_huge_result_is_the_same_error():
    error = "Traceback (most recent call last):\nKeyError: 'total'\n"
    short, long = (digest(result="working\n" * lines + error, exit_code=1) for lines in (1, MAX_TEXT))
    assert (long.outcome, long.fingerprint) == ("KeyError: 'total'", short.fingerprint)


def test_huge_values_that_differ_only_in_what_is_cut_are_still_told_apart():
    a, b, again = ("x" * MAX_TEXT + letter * 10_000 + "x" * MAX_TEXT for letter in "aba")
    assert digest({"body": a}).call == digest({"body": again}).call != digest({"body": b}).call
    assert digest(result=a).result == digest(result=again).result != digest(result=b).result


def test_members_of_an_enum_are_told_apart():
    colour = Enum("Colour", "RED BLUE")
    assert digest({"colour": colour.RED}).call != digest({"colour": colour.BLUE}).call


def test_an_assertion_that_an_edit_pushes_past_the_cut_is_not_taken_for_removed():
    watch = Watch("Fix it.", Policy())
    failed = "FAILED tests/test_a.py::test_total - assert 9 == 10"
    watch.add(watch.digest(Step(tool="bash", args={"command": "pytest"}, result=failed, exit_code=1)))
    test = "\ndef test_total():\n    assert total() == 10\n"

    def findings(old, new):
        args = {"path": "tests/test_a.py", "old_string": old, "new_string": new}
        return watch.before(raw.RawCall("edit", args).asked())

    assert findings(test, "")
    assert not findings(test, "#" * MAX_EDIT + test)


@settings(max_examples=40)
@given(st.lists(st.text('\\"u0aé\n😀[,', max_size=150), max_size=4), st.integers(1, 9), st.booleans())
def test_json_that_is_cut_as_it_streams_stays_json_and_keeps_the_ends_of_each_string(strings, size, escaped):
    strings = [string * 3 for string in strings]
    text = json.dumps(strings, ensure_ascii=escaped)
    chunks = (text[start : start + size] for start in range(0, len(text), size))
    for whole, kept in zip(strings, json.loads(shrunk(chunks, string=60, kept=1000, values=9)), strict=True):
        assert (kept[:2], kept[-2:]) == (whole[:2], whole[-2:])
        assert kept == whole or (CUT in kept and len(json.dumps(whole)) > 60)
        assert len(kept) < 150


def test_a_reply_block_that_is_too_long_is_told_so():
    catcher = reply_block.Catcher()
    catcher.feed(f"```wallbreak\n{json.dumps({'why_failed': 'x' * 5 * MAX_BLOCK})}\n```\n")
    with pytest.raises(UsageError, match="longer than 20,000 characters"):
        reply_block.read(catcher.block)
