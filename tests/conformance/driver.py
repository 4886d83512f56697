"""What a way in provides to the conformance suite.

A file in `ways/` lists its `Driver` classes in `DRIVERS`, and every scenario then runs through each. The test plays the
model and the person. The driver runs a real agent loop, in which only the model is replaced.
"""

import queue
import threading
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.agents import GREEN, RED
from tests.support.waiting import until
from wallbreak.testing import Answer

_PATIENCE = 120
MODEL = "gpt-4o"
USAGE = {"input_tokens": 1000, "output_tokens": 100}
"""Of each of the model's moves."""


class Broken(Exception):
    pass


@dataclass
class Project:
    """The agent's tools. The tests pass once the fix is in, and `deploy` raises the next of `errors`."""

    ran: list = field(default_factory=list)
    errors: list = field(default_factory=list)
    fixed: bool = False
    marker: Path | None = None
    """A file that `deploy` makes."""

    def bash(self, command: str) -> str:
        """Runs a command."""
        self.ran.append("bash")
        return GREEN if self.fixed else RED

    def edit_file(self, path: str, old_string: str, new_string: str) -> str:
        """Replaces text in a file."""
        self.ran.append(f"edit {path}")
        self.fixed = self.fixed or "quantize" in new_string
        return "ok"

    def deploy(self, target: str) -> str:
        """Deploys."""
        self.ran.append("deploy")
        if self.errors:
            raise Broken(self.errors.pop(0))
        if self.marker:
            self.marker.touch()
        return f"deployed to {target}"

    @property
    def tools(self):
        return [self.bash, self.edit_file, self.deploy]

    def run(self, use):
        return getattr(self, use.tool)(**use.args)


class Driver:
    """One agent behind one way in. Implement `run`."""

    waits_out = frozenset()
    """Where a call waits and then runs, and is not refused: "pause" and "person"."""
    suspends = False
    """The call that asks a person returns only with the answer."""
    advised = True
    """A notice reaches its model, and not only a log."""
    priced = True
    """It knows its model's name."""
    own_process = False
    """Its edge is not in the test's process, so it is slower to see an outage, and no fault can be injected."""

    def __init__(self, stage, folder, id):
        self.stage, self.folder = stage, folder
        self.id = id
        """Of the assignment. `run` may replace it, before it first calls `move`."""
        self.settings = stage.settings_for(id)
        """Give this very object to the way in, with `stage.client`: the stage shortens its timeout in an outage."""
        self.project = Project()
        self.moves, self.told = queue.Queue(), queue.Queue()

    def run(self, goal):
        """Runs the agent until an answer of its own is accepted, and returns the receipt that the person gets.

        It has a thread of its own, and may call `asyncio.run`. Wallbreak's worker is the stage's: do not serve one.
        """
        raise NotImplementedError

    def move(self, told):
        """The model. It takes all that is new since its last move, and blocks until the test gives the next.

        That is an `Answer`, or a `Use` of `stuck` or of one of `project.tools`.
        """
        self.told.put(told)
        return self.moves.get(timeout=_PATIENCE)


class Ended(str):
    """The run is over, with this receipt."""

    __slots__ = ()


class Agent:
    """The test's side of a driver."""

    def __init__(self, driver, goal):
        self.driver, self.ran = driver, driver.project.ran
        self._suspended = False
        self._thread = threading.Thread(target=self._run, args=[goal], daemon=True)
        self._thread.start()
        self.greeting = self.outcome()
        self.id = driver.id

    def do(self, move):
        """What the model is told after the move, or `Ended`."""
        self.driver.moves.put(move)
        return self.outcome()

    def ask(self, move):
        """Makes a move that asks a person, and returns their question."""
        self.driver.moves.put(move)
        if not self.driver.suspends:
            self.outcome()
        self._suspended = self.driver.suspends
        return until(lambda: self.driver.stage.show(self.id).questions)[-1]

    def outcome(self):
        if self._suspended:  # The next move is queued, so the model reads the answer and then that move's result.
            self._suspended = False
            return self.outcome() + self.outcome()
        told = self.driver.told.get(timeout=_PATIENCE)
        if isinstance(told, BaseException):
            raise told
        return told

    def runs(self, use):
        before = len(self.ran)
        self.do(use)
        return len(self.ran) > before

    def close(self):
        """After a test that failed, a run that is still going gets answers until it ends."""
        for _ in range(10):
            self.driver.moves.put(Answer("That is all."))
        self._thread.join(30)

    def _run(self, goal):
        try:
            self.driver.told.put(Ended(self.driver.run(goal) or ""))
        except BaseException as error:
            self.driver.told.put(error)
