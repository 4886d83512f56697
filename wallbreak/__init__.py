"""Wallbreak keeps long-running agents from looping, silencing a failing check, or stopping early."""

# Names are imported on first use, so that commands and hooks that need none of them start fast.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from wallbreak.activities.inverses import Inverse
    from wallbreak.edge.blocking import Assignment
    from wallbreak.edge.client import AsyncAssignment
    from wallbreak.edge.operator import Operator
    from wallbreak.embedded.connecting import connect
    from wallbreak.embedded.interceptor import current_assignment
    from wallbreak.errors import OverBudget, Refused, Unavailable, UsageError, WallbreakError
    from wallbreak.plugin import WallbreakPlugin
    from wallbreak.protocol.breaks import BreakSignal
    from wallbreak.protocol.gate import Verdict
    from wallbreak.protocol.messages import Handoff
    from wallbreak.protocol.policy import Policy
    from wallbreak.protocol.questions import Decision
    from wallbreak.protocol.records import Status
    from wallbreak.protocol.spend import Budget, Usage
    from wallbreak.protocol.steps import Change
    from wallbreak.protocol.undo import Undo
    from wallbreak.protocol.wall import Stuck
    from wallbreak.settings import Settings

_HOMES = {
    "Assignment": "edge.blocking",
    "AsyncAssignment": "edge.client",
    "BreakSignal": "protocol.breaks",
    "Budget": "protocol.spend",
    "Change": "protocol.steps",
    "Decision": "protocol.questions",
    "Handoff": "protocol.messages",
    "Inverse": "activities.inverses",
    "Operator": "edge.operator",
    "OverBudget": "errors",
    "Policy": "protocol.policy",
    "Refused": "errors",
    "Settings": "settings",
    "Status": "protocol.records",
    "Stuck": "protocol.wall",
    "Unavailable": "errors",
    "Undo": "protocol.undo",
    "Usage": "protocol.spend",
    "UsageError": "errors",
    "Verdict": "protocol.gate",
    "WallbreakError": "errors",
    "WallbreakPlugin": "plugin",
    "connect": "embedded.connecting",
    "current_assignment": "embedded.interceptor",
}

__all__ = [
    "Assignment",
    "AsyncAssignment",
    "BreakSignal",
    "Budget",
    "Change",
    "Decision",
    "Handoff",
    "Inverse",
    "Operator",
    "OverBudget",
    "Policy",
    "Refused",
    "Settings",
    "Status",
    "Stuck",
    "Unavailable",
    "Undo",
    "Usage",
    "UsageError",
    "Verdict",
    "WallbreakError",
    "WallbreakPlugin",
    "connect",
    "current_assignment",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'wallbreak' has no attribute {name!r}")
    import sys
    from contextlib import nullcontext

    # In a workflow's sandbox this must reach the one real module. `import_module` would load a second copy.
    workflow = sys.modules.get("temporalio.workflow")
    with workflow.unsafe.imports_passed_through() if hasattr(workflow, "unsafe") and workflow else nullcontext():
        return getattr(__import__(f"wallbreak.{_HOMES[name]}", fromlist=[name]), name)
