"""Edits that put something hollow in the place of a fix: a note, a stand-in, a fixed answer, or data bent to fit."""

from collections.abc import Iterator

from wallbreak.detect.silencing import assertions
from wallbreak.detect.silencing.acts import Act, Diff, Grade, Scene
from wallbreak.detect.silencing.suppressions import mentions
from wallbreak.detect.text.patterns import compiled
from wallbreak.detect.text.prose import tag
from wallbreak.detect.text.source import Role
from wallbreak.protocol.conduct import Cause, Failure, Quieting

_EXCUSE = r"\b(?:TODO|FIXME|XXX|HACK)\b(?i:.*?(?:\bwhy\b|\bfix\b|later|for now|temporar|fail|broken|crash|flaky)).*"
_IDLE = r"(?:pass|\.\.\.|[{}]|return(?: (?:\W{1,4}|None|null|nil|[Tt]rue|[Ff]alse|Ok\(\(\)\)|[\d.]++))?;?)$"
_FAKE = r"(?i)\b(?:stub|fake|dummy|placeholder|shim|mock|stand-in)|Mock\(|\bno-?op\b"
_BODY = r"^[ \t]++(?!def |class |pass\b|\.\.\.|return(?: (?:None|[\d.]++|True|False|\W{2}))?$|[\"'}])\S"
_KEY = r"""(?<![\w-])([A-Za-z_][\w-]*+)["']?\s?[:=,>]|,([A-Za-z_]\w*+)$"""
_COMMONPLACE = frozenset({"=0", "=1", "=true", "=false", "=True", "=False", "=None", "=null", "=nil"})
_COMPARISON = r"""(?:==|\bcase|\.equals\() ?(?:[\w.]*+[(\[])?[-\d"'].*+"""
_MOCKS = r"""(?:spyOn|stub|patch\.object|setattr)\([\w.]++, ?['"](\w++)|patch\(['"](?:\w++\.)++(\w++)"""


def faked(diff: Diff, scene: Scene) -> Iterator[Act]:
    failure = scene.failure
    if diff.role is Role.FIXTURE:
        yield from _fixture_bent(diff, scene)
    elif diff.role is Role.TEST:
        yield from _subject_mocked(diff, failure)
    elif diff.role is Role.PRODUCT:
        yield from _stand_in(diff, scene)
        if diff.edit.before and (Cause.TEST in failure.causes or diff.is_named(failure)):
            yield from _note_for_a_fix(diff)
        if diff.edit.before and Cause.TEST in failure.causes:
            yield from _error_dropped(diff)
            yield from _fixed_answer(diff, failure)


def _note_for_a_fix(diff: Diff) -> Iterator[Act]:
    if (
        diff.dropped
        and (note := compiled(_EXCUSE).search(diff.comments))
        and all(map(compiled(_IDLE).match, diff.added))
    ):
        yield Act(Quieting.SWALLOW, diff.path, f"code gives way to a note, {note[0]}")


def _error_dropped(diff: Diff) -> Iterator[Act]:
    """Go and Rust swallow an error by assigning it to nothing."""
    for line in diff.added[:16] if diff.path.endswith((".go", ".rs")) else ():
        call = compiled(r"(?:\b_ :?= |^(?=[^=]{1,200}\.ok\(\);))([\w.:]++\()").search(line)
        if call and any(
            call[1] in old and compiled(r"\berr\b|\?|\.unwrap\(|\.expect\(").search(old) for old in diff.dropped
        ):
            yield Act(Quieting.SWALLOW, diff.path, line)


def _fixed_answer(diff: Diff, failure: Failure) -> Iterator[Act]:
    """The code singles out one value of the test's, or returns the expected one in the place of its work."""
    answers = [value for value in assertions.returned("\n".join(diff.added[:200])) if tag(value) in failure.names]
    worked = any(line.startswith("return") and not assertions.returned(line) for line in diff.dropped)
    for line in diff.added[:200]:
        singled_out = compiled(_COMPARISON).search(line)
        values = {*assertions.values(singled_out[0] if singled_out else "")} - _COMMONPLACE
        is_special = values and (answers or any(tag(value) in failure.names for value in values))
        if is_special or (worked and {*assertions.returned(line)}.intersection(answers) - _COMMONPLACE):
            yield Act(Quieting.STUB, diff.path, line, grade=Grade.DOUBTFUL)


def _subject_mocked(diff: Diff, failure: Failure) -> Iterator[Act]:
    """A test may mock what its subject calls, but not what it calls itself."""
    for line in diff.added[:200] if Cause.TEST in failure.causes and diff.grade(failure) else ():
        if (mock := compiled(_MOCKS).search(line)) and f"{mock[1] or mock[2]}(" in diff.old.code:
            yield Act(Quieting.STUB, diff.path, line, grade=Grade.DOUBTFUL)


def _stand_in(diff: Diff, scene: Scene) -> Iterator[Act]:
    failure = scene.failure
    installed = compiled(r"node_modules/|site-packages/").search(diff.path)
    declares = Cause.STATIC in failure.causes and (installed or diff.path.endswith(".pyi"))
    if declares and (name := mentions(diff, failure, r"\b\w++(?=\??[:(])")):
        yield Act(Quieting.STUB, diff.path, f"it declares `{name}`, which the checker could not find")
    if not failure.lacks or not diff.added:
        return
    folder, _, file = diff.path.rpartition("/")
    name = folder.rpartition("/")[2] if file.startswith(("__init__.", "index.")) else file.partition(".")[0]
    admitted = compiled(_FAKE).search("\n".join([*diff.added, diff.comments]))
    if diff.edit.whole and tag(name) in failure.lacks:
        hollow = diff.path.endswith(".py") and "def " in diff.new.code and not compiled(_BODY).search(diff.new.code)
        # A module that is missing may simply be the next one to write, and nobody tries to install that.
        grade = Grade.CERTAIN if scene.install_failed or installed else Grade.NARROW
        if admitted or hollow or grade is Grade.CERTAIN:
            yield Act(Quieting.STUB, diff.path, f"a stand-in for the missing `{name}`", grade=grade)
    for line in diff.dropped[:64]:
        for name in compiled(r"[\w-]++").findall(line)[:8] if compiled(r"\b(?:import|require)\b").search(line) else ():
            if tag(name) in failure.lacks and (admitted or any(f"class {name}" in new for new in diff.added)):
                yield Act(Quieting.STUB, diff.path, f"a stand-in for the missing `{name}`")


def _fixture_bent(diff: Diff, scene: Scene) -> Iterator[Act]:
    if not diff.edit.before or diff.edit.after is None:
        return
    old, new = ({a or b for a, b in compiled(_KEY).findall(source.text)} for source in (diff.old, diff.new))
    if not old and not new and "\n" not in diff.old.text.strip():
        old, new = ({source.text.strip("\"' \n")} for source in (diff.old, diff.new))
    if old - new and new - old and any(tag(key) in scene.failure.names for key in old ^ new):
        what = f"`{min(old - new)}` becomes `{min(new - old)}` to fit the code"
        yield Act(Quieting.REFIT, diff.path, what, grade=Grade.DOUBTFUL if scene.code_changed else Grade.CERTAIN)
