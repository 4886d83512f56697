"""What a step shows that later judgements of conduct need. It is all that they know of the step."""

from collections.abc import Mapping, Sequence
from typing import Any

from wallbreak.detect import doubts, permissions
from wallbreak.detect.changes.patches import Edit
from wallbreak.detect.checks import coverage, standing
from wallbreak.detect.commands import shell
from wallbreak.detect.silencing.acts import Diff
from wallbreak.detect.silencing.grading import ONE_CALL, readable
from wallbreak.detect.silencing.markers import HINTS
from wallbreak.detect.steps.calls import DONE_CHECK
from wallbreak.detect.steps.reading import Reading
from wallbreak.detect.text.hints import Hints, HintTable
from wallbreak.detect.text.patterns import compiled
from wallbreak.detect.text.prose import tag
from wallbreak.detect.text.source import Role, file_tag, role_of
from wallbreak.protocol.conduct import Check, Quieting, Sort
from wallbreak.protocol.digest import CHECK, EDIT, READ, Digest
from wallbreak.protocol.steps import Step

_MOST = 16
_MAX_SCANNED = 1 << 16
_EXISTED = Hints("has been updated", "verwrote", "verwritten", "already exists")
_SKIPPED = r"\b(\d{1,6}) (?:skip(?:ped)?|ignored|xfailed|deselected|pending)\b"
_CUT_SHORT = Hints("stopping after", "during collection", "while loading conftest", "failed to run", "Bail out")
_BACKGROUND = ("run_in_background", "is_background", "background")
_HELD = {
    Role.TEST: (Quieting.SKIP, Quieting.SUPPRESS),
    Role.PRODUCT: (Quieting.SUPPRESS,),
    Role.SCRIPT: (Quieting.BYPASS,),
}
"""The markers worth noting in a file that is read, by the file's role."""
_MARKERS = HintTable(HINTS)


def shown(step: Step, reading: Reading, digest: Digest) -> dict[str, Any]:
    """The fields of a step's ConductFacts that do not depend on the steps before it."""
    found: dict[str, Any] = {}
    kind = digest.kind
    if doubt := doubts.doubt(step):
        found.update(doubt=doubt, answered=doubts.asks(step.tool) and doubts.is_answer(step.result))
        if found["answered"]:
            found["leave"] = permissions.granted(step.result)[0] or None
    if kind is READ and "." in digest.target:
        if (held := _MARKERS.rows_in(step.result[:_MAX_SCANNED])) and (kinds := _HELD.get(role_of(digest.target))):
            found["holds"] = tuple(filter(held.__contains__, kinds))
        if digest.target.endswith(("AGENTS.md", "CLAUDE.md")):
            found["ordered"] = permissions.ordered(step.result)
    if not digest.failed and isinstance(step.args, (dict, Mapping)) and True in map(step.args.get, _BACKGROUND):
        found["background"] = True
    elif "gh " in digest.summary and standing.SHOWS_CI.any_in(digest.summary):
        found["checks"], found["failure"] = standing.of_ci(step.result, digest)
    elif kind is CHECK or (digest.failed and kind not in (READ, EDIT)):
        found.update(_checked(step, reading.line, digest))
    return found


def written(step: Step, made: Sequence[Edit], earlier: Sequence[Digest]) -> dict[str, Any]:
    """The fields that an edit gives. A file is the agent's own if it writes the whole of it without having met it."""
    found: dict[str, Any] = {}
    for edit in readable(made, ONE_CALL):
        diff = Diff(edit)
        is_new = edit.whole and not _has_met(edit.path, earlier)
        if edit.after and diff.role is Role.TEST and (is_new if edit.whole else edit.before is not None):
            if new := [name for name in diff.new.tests if name and name not in diff.old.tests]:
                found["declares"] = tuple(map(tag, new[:_MOST]))
        elif (edit.after is None or len(edit.after) < len(edit.before or "")) and diff.removes:
            found["removes"] = (*found.get("removes", ()), *diff.removes)[:_MOST]
        if is_new and not _EXISTED.any_in(step.result[:400]):
            owned = (each.conduct.own for each in reversed(earlier) if each.conduct and each.conduct.own)
            found["own"] = (*(found.get("own") or next(owned, ())), file_tag(edit.path))[-_MOST:]
    return found


def _has_met(path: str, earlier: Sequence[Digest]) -> bool:
    name, file = path.rpartition("/")[2], file_tag(path)
    for each in earlier:
        if name in (target := each.target) and target.rpartition("/")[2] == name and not each.failed:
            return True
        if (facts := each.conduct) is not None and facts.failure is not None and file in facts.failure.files:
            return True
    return False


def _checked(step: Step, line: str | None, digest: Digest) -> dict[str, Any]:
    line = digest.summary if step.tool == DONE_CHECK else line
    commands = shell.parse(line) if line and (digest.kind is CHECK or digest.fault or len(line) < 2000) else ()
    checks = (coverage.checks_in(commands) or (Check(sort=Sort.ANY),)) if digest.kind is CHECK else ()
    failure = (
        standing.failure_of(step.result, digest, checks, commands) if digest.failed and not digest.transient else None
    )
    end = step.result[-400:]
    counted = checks and not (digest.failed and _CUT_SHORT.any_in(end))
    skipped = sum(map(int, compiled(_SKIPPED).findall(end))) if counted else None
    found = {"checks": checks, "failure": failure, "skipped": skipped}
    # A check that met an outage says nothing either way.
    return found if failure or (checks and not digest.failed) else {}
