"""The scripted agent that users get. docs/testing.md, which is run too, shows its main uses and the fixture's."""

import pytest

from tests.conformance.driver import Project
from tests.support.moves import DONE, FIX, GOAL, TEST
from wallbreak import Assignment, AsyncAssignment, Status, testing
from wallbreak.errors import UnknownId, UsageError
from wallbreak.testing import ScriptedAgent, Use


async def fetch(url):
    return f"the page at {url}"


def test_it_sends_a_list_together_and_stops_at_an_accepted_answer(terms):
    project = Project()
    with Assignment(GOAL, **terms) as job:
        agent = ScriptedAgent(job, [project.bash, project.edit_file, fetch])
        played = agent.play([TEST] * 4, DONE, FIX, TEST, Use("fetch", url="x"), DONE, TEST)
        assert [it.allowed for it in played] == [True] * 4 + [False] + [True] * 4
        assert (played[-2].told, job.state()) == ("the page at x", Status.DONE)


async def test_it_awaits_async_tools_and_names_a_tool_that_it_lacks(terms):
    async with AsyncAssignment(GOAL, **terms) as job:
        agent = ScriptedAgent(job, [fetch])
        assert (await agent.play_async(Use("fetch", url="x")))[0].told == "the page at x"
        with pytest.raises(UsageError, match="uses bash, and the agent's tools are: fetch"):
            await agent.play_async(TEST)


def test_two_rigs_on_one_server_share_no_ids(rig, terms, address, tmp_path, uid):
    with Assignment(GOAL, id=uid(), **terms), testing.rig(address, tmp_path) as other:
        assert rig.show(uid()).state is Status.RUNNING
        with pytest.raises(UnknownId):
            other.show(uid())
