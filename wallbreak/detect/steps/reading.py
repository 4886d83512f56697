"""One call, read once for its preview, for the check before it runs and for its digest."""

from fnmatch import fnmatchcase

from wallbreak.detect.changes.edits import edits, line_edits
from wallbreak.detect.changes.patches import Edit
from wallbreak.detect.commands import shell
from wallbreak.detect.steps.calls import DONE_CHECK, intent
from wallbreak.protocol.detection import Detection, Tool
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.steps import Call

_SCALARS = frozenset({str, int, float, bool, type(None)})


class Reading:
    """Raw, like the call."""

    __slots__ = ("_args", "_call", "_edits", "described", "intent", "line", "preview")

    def __init__(self, call: Call, detection: Detection) -> None:
        args = call.args
        self._call = call
        # A tool may change its arguments in place, and only a flat dictionary is cheap to copy and compare.
        self._args = args.copy() if type(args) is dict and _SCALARS.issuperset(map(type, args.values())) else None
        self._edits: list[Edit] | None = None
        self.described = _described(call.tool, detection) if detection.tools else None
        self.line = shell.command_line(call)
        self.intent = intent(call, self.line, self.described)
        self.preview: Digest | None = None
        """The call's digest, once it has been made."""

    def is_of(self, call: Call) -> bool:
        """Whether it is this call, or the step that this call became."""
        mine = self._call
        if call is mine:
            return True
        if self._args is None or type(args := call.args) is not dict or call.tool != mine.tool:
            return False
        return _SCALARS.issuperset(map(type, args.values())) and args == self._args == mine.args

    @property
    def edits(self) -> list[Edit]:
        if self._edits is None:
            self._edits = edits(self._call) if self.line is None else line_edits(self.line)
        return self._edits


def _described(tool: str, detection: Detection) -> Tool | None:
    if tool == DONE_CHECK:
        return None
    tools = detection.tools
    return tools.get(tool) or next((tools[pattern] for pattern in tools if fnmatchcase(tool, pattern)), None)
