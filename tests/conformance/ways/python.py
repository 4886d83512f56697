"""A loop of the user's own, around the Python client."""

from tests.conformance.driver import MODEL, USAGE, Driver
from wallbreak import Assignment
from wallbreak.protocol.wording.to_agent import join
from wallbreak.testing import Answer


class Python(Driver):
    def run(self, goal):
        with Assignment(goal, id=self.id, folder=self.folder, settings=self.settings, client=self.stage.client) as job:
            told = job.greeting
            while True:
                move = self.move(told)
                job.used({"model": MODEL, "usage": USAGE})
                if isinstance(move, Answer):
                    if verdict := job.finish(move.text):
                        return verdict.receipt
                    told = verdict.message
                elif move.tool == "stuck":
                    told = job.stuck(**move.args).message
                elif verdict := job.check(move.tool, move.args):
                    result = self.project.run(move)
                    told = join(result, verdict.message, job.report(move.tool, move.args, result).message)
                else:
                    told = verdict.message


DRIVERS = [Python]
