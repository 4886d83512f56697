"""The Python client and the command line, past their limits."""

import asyncio
import json
import os
import sys
from pathlib import Path

import pytest

from tests.limits import inputs
from wallbreak.edge import briefs
from wallbreak.errors import UsageError
from wallbreak.settings import Settings


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
async def test_huge_and_broken_values_stop_no_agent_and_lose_no_step_under_a_cap_on_memory(live, address, uid):
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "tests.limits.agent", uid(), live.settings.model_dump_json()),
        cwd=Path(__file__).parents[2], env=os.environ | {"TEMPORAL_ADDRESS": address}, stdout=-1, stderr=-1,
    )  # fmt: skip
    printed, logged = await child.communicate()
    assert (child.returncode, logged.decode()) == (0, "")
    seen, names = json.loads(printed), list(inputs.values(1))

    assert {name: seen[name] for name in names} == {name: [True, True] for name in names}
    for name in ("a huge key", "nested 100,000 deep", "refers to itself"):
        assert "exceed 1,024 bytes or 32 levels of nesting. Store them" in seen[f"undo: {name}"]
    assert "not valid Unicode" in seen["undo: lone surrogates and NULs"]
    assert "Wallbreak wall" in seen["wall"]
    assert "no concrete next action" in seen["finish"]
    details = await live.operator.show(uid())
    assert details.steps == len(names) + 2 + 3
    assert [len(entry.text) <= 4000 for entry in details.journal if entry.kind == "note"] == [True, True]


@pytest.mark.parametrize(
    ("terms", "said"),
    [
        ({"partners": [f"p{n}" for n in range(10_000)]}, "partners has 10,000 ids, and the limit is 256. Link groups"),
        ({"depends_on": ["p"] * 257}, "depends_on has 257 ids"),
        ({"goal": "x" * 20_001}, "longer than 20,000 characters. Put the detail in a file"),
        ({"goal": "\0\ud83d"}, "The goal is empty"),
        ({"done": ["x" * 4001]}, "4,000 characters. Put a longer one in a script"),
        ({"done": ["true"] * 33}, "at most 32"),
        ({"done": ["echo \0"]}, "NUL character"),
        ({"lane": "\ud83d"}, "not valid Unicode"),
        ({"lane": "x" * 201}, "lane is longer than 200"),
        ({"priors": ["x" * 100_000]}, "x… is not a file"),
        ({"policy": {"tracked": ["x" * 1000] * 1000}}, "exceed 400,000 bytes"),
    ],
)
def test_terms_past_a_limit_are_refused_with_the_limit(terms, said):
    with pytest.raises(UsageError, match=said):
        briefs.brief(Settings(), **{"goal": "Fix it."} | terms)


def test_terms_at_every_limit_at_once_are_taken():
    ids = [f"{number:0160}" for number in range(256)]
    made = briefs.brief(Settings(), "😀" * 20_000, done=["x" * 4000] * 32, partners=ids, depends_on=ids)
    assert len(made.partners) == 256


def test_the_command_line_refuses_too_many_partners_before_it_starts_a_server(machine):
    done = machine.run("run", "Fix it.", *(f"--partner=p{number}" for number in range(10_000)), "--", "true")
    assert done.returncode == 2
    assert "the limit is 256" in done.stderr
    assert not machine.resident.server.running()
