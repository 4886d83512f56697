"""A change of policy reaches a coding agent's conversation, through its real hooks."""

from tests.coding.chat import Chat
from tests.support.waiting import until


async def test_a_conversation_follows_its_project_out_of_enforcing_and_back(chat, served, operator):
    chat.hit_wall()
    assert chat.refused()
    done = await operator.change_policy({"mode": "observe"}, project=(await operator.show(chat.id)).brief.project)
    try:
        until(lambda: not chat.refused())
        later = Chat(served, chat.folder)
        assert [later.start(), later.prompt(), *(later.run() for _ in range(4))] == [{}] * 6
    finally:
        await operator.take_back(done.change.id)
    until(lambda: chat.refused())


def test_an_agent_may_not_change_its_own_policy(chat):
    assert chat.refused("wallbreak policy set mode=observe --fleet")
