"""A worker for a test to kill: `python -m tests.embedded.doomed_worker PROGRAM QUEUE FOLDER`.

Its model plays `SCRIPT`. Every model call and every run of a tool is a line in the folder's `log`.
"""

import asyncio
import json
import os
import signal
import sys
from datetime import timedelta
from pathlib import Path

import wallbreak
from tests.embedded import recipes, world
from tests.support.moves import ASK
from wallbreak.embedded import loop_verbs
from wallbreak.testing import Answer, Use
from wallbreak.workflows import verbs

SCRIPT = [Use("deploy", target="moon"), ASK, Use("deploy", target="staging"), Answer("It is deployed to staging.")]


class Project:
    def __init__(self, folder):
        self.folder = folder

    def note(self, *line):
        with (self.folder / "log").open("a") as log:
            print(json.dumps(line), file=log)

    def move(self, told, turn):
        self.note("model", turn, told)
        return SCRIPT[turn]

    def deploy(self, target):
        self.note("deploy", target)
        if target == "moon":
            raise ValueError("there is no target named moon")
        return f"deployed to {target}"

    def dying_once_after(self, verb):
        """The verb has reached the assignment, and its workflow has not heard."""
        real, grave = loop_verbs.ALL[verb], self.folder / verb.job.name

        async def dying(job, move):
            reply = await real(job, move)
            if not grave.exists():
                grave.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return reply

        loop_verbs.ALL[verb] = dying


async def main(name, queue, folder):
    project = Project(Path(folder))
    world.TALKS[queue] = world.Talk(project.move, project)
    project.dying_once_after(verbs.REPORT)
    program = recipes.Program(name, await wallbreak.connect())
    quickly = {"sticky_queue_schedule_to_start_timeout": timedelta(seconds=1)}
    await program.worker(queue, wallbreak.WallbreakPlugin(serve=False), **quickly).run()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
