"""`wallbreak audit` on gzip bombs, each of which unpacks to more than the memory that it is given."""

import json
import subprocess
import sys

import pytest

from tests.limits import inputs
from wallbreak import transcripts
from wallbreak.transcripts import json_records

CAP_MB = 128


def test_a_huge_result_is_cut_and_any_other_bomb_is_named_under_a_cap_on_memory(tmp_path):
    bombs = inputs.bombs(128 * inputs.MB)
    names = ("one huge result", "one endless array", "nested without end", "blank lines")
    for name in names:
        (tmp_path / name).write_bytes(bombs[name])
    command = inputs.capped(CAP_MB, sys.executable, "-m", "wallbreak", "audit", "--json", *names)
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 2, done.stderr
    read = [json.loads(line)["id"] for line in done.stdout.splitlines()]
    assert read == ["first", "huge", "last", "first", "first", "last", "first"]
    said = " ".join(done.stderr.split())
    assert "endless array:2: one line or document has more than 5,000,000 values, so reading stopped" in said
    assert "without end:2: broken JSON: nested too deeply; the line was skipped" in said
    assert "more than 100,000 lines in a row are blank or broken" in said


@pytest.mark.parametrize(
    ("bomb", "limit", "value", "said"),
    [
        ("broken lines", "MAX_UNREAD_LINES", 100, "more than 100 lines in a row"),
        ("spaces", "MAX_RECORD_KEPT", 5_000_000, "more than 5,000,000 characters, even with its long strings cut"),
        ("one huge result", "MAX_RECORD", 5_000_000, "more than 5,000,000 characters, so"),
    ],
)
def test_reading_stops_at_a_limit_and_keeps_what_came_before(bomb, limit, value, said, tmp_path, monkeypatch):
    monkeypatch.setattr(json_records, limit, value)
    (path := tmp_path / "bomb").write_bytes(inputs.bombs(8 * inputs.MB)[bomb])
    problems = []
    assert [run.id for run in transcripts.read(*transcripts.find([path]), problems.append)] == ["first"]
    assert said in problems[-1].message
