"""The model and the tools of `durable_agent`. They run in activities, and pass on to the test's conversation."""

from contextvars import ContextVar

talk = ContextVar("talk")


async def respond(messages, info):
    return talk.get().respond(messages, info)


async def bash(command: str) -> str:
    return talk.get().project.bash(command)


async def edit_file(path: str, old_string: str, new_string: str) -> str:
    return talk.get().project.edit_file(path, old_string, new_string)


async def deploy(target: str) -> str:
    return talk.get().project.deploy(target)
