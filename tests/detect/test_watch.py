import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.detect.looping import RED, edit, read, sh, tool
from wallbreak.detect.replay import replay
from wallbreak.detect.watch import Watch
from wallbreak.protocol.detection import Detection
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.runs import Run
from wallbreak.protocol.steps import Call, Change
from wallbreak.protocol.window import Window

GOAL = "Make the tests pass."
SKIP = edit("def test_net():", "@pytest.mark.skip\ndef test_net():", "tests/test_tax.py")
STEPS = [
    sh("pytest", RED, 1),
    sh("pytest", "4 passed"),
    sh("vite", "sh: 1: vite: not found", 127),
    sh("sleep 200; cat state", "same"),
    tool("fetch", "503 Service Unavailable", True, url="u"),
    tool("send_email", "sent", to="a"),
    tool("TodoWrite", "ok", todos=[{"content": "Port the writer", "status": "pending"}]),
    tool("ask_user", "No answer yet.", question="Which database should the report use?"),
    edit("a", "b"),
    edit("b", "a"),
    read("a"),
    read("b"),
    "Carry on, please.",
]
bursts = st.lists(st.tuples(st.lists(st.sampled_from(STEPS), min_size=1, max_size=3), st.integers(1, 20)), max_size=6)


def made(watch, id, step):
    return watch.message(id, step, None) if isinstance(step, str) else watch.digest(step.but(id=id))


@settings(derandomize=True, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck))
@given(bursts, st.sampled_from(["default", "strict"]))
def test_a_watch_rebuilt_from_the_stored_window_is_equal(bursts, profile):
    detection = Detection(profile=profile)
    live, window = Watch(GOAL, detection), Window()
    for number, step in enumerate(step for steps, times in bursts for step in steps * times):
        stored = Window.model_validate_json(window.model_dump_json(exclude_defaults=True))
        rebuilt = Watch(GOAL, detection, stored.digests())
        assert rebuilt.before(SKIP) == live.before(SKIP)
        assert rebuilt.at_stop("Done.") == live.at_stop("Done.")
        digest = made(live, str(number), step)
        assert made(rebuilt, str(number), step) == digest
        assert rebuilt.add(digest) == live.add(digest)
        window.add(digest)


def test_one_digest_serves_a_watch_of_either_profile():
    default = Watch(GOAL, Detection())
    strict, follower = (Watch(GOAL, Detection(profile="strict")) for _ in range(2))
    for number, step in enumerate([STEPS[0]] * 9):
        digest = made(default, str(number), step)
        default.add(digest)
        assert follower.add(digest) == strict.add(made(strict, str(number), step))


def test_only_add_changes_a_watch():
    watch = Watch(GOAL, Detection())
    for _ in range(5):
        watch.preview(STEPS[0])
        watch.before(STEPS[0])
        digest = watch.digest(STEPS[0])
    assert watch.add(digest) == []


def test_a_preview_names_the_same_call_as_its_digest():
    watch = Watch(GOAL, Detection())
    preview, digest = watch.preview(SKIP), watch.digest(SKIP)
    assert (preview.kind, preview.call, preview.target) == (digest.kind, digest.call, digest.target)


def test_levels_apply_to_the_conduct_triggers_too():
    change = Change(path="tests/test_tax.py", before=SKIP.args["old_string"], after=SKIP.args["new_string"])
    for level, levels in (("wall", ["wall"]), ("notice", ["notice"]), ("off", [])):
        watch = Watch(GOAL, Detection(triggers={"silencing": level, "partial_stop": level}))
        watch.add(watch.digest(STEPS[0]))
        for found in (watch.before(SKIP), watch.changed([change]), watch.at_stop("All tests pass.")):
            assert [finding.level for finding in found] == levels


def test_detection_does_not_import_temporal():
    code = "import sys, wallbreak.detect.watch; sys.exit('temporalio' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@settings(derandomize=True, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck))
@given(bursts, st.sampled_from([{}, {"cycle": "off", "repeated_error": "off"}]))
def test_a_replay_finds_what_live_watches_of_both_profiles_find(bursts, triggers):
    steps = [step for steps, times in bursts for step in [*steps, SKIP] * times if not isinstance(step, str)]
    default, strict = (Watch(GOAL, Detection(profile=name, triggers=triggers)) for name in ("default", "strict"))
    (replayed,) = replay([Run(id="run", task=GOAL, steps=steps)], Detection(triggers=triggers))
    for step, moment in zip(steps, replayed.moments, strict=False):
        digest = default.digest(step.but(id=str(moment.step)))
        found, found_strictly = (watch.before(step) + watch.add(digest) for watch in (default, strict))
        assert (moment.digest, list(moment.findings)) == (digest, found)
        assert moment.eligible == bool(found or found_strictly)
        assert Digest.model_validate_json(digest.model_dump_json()) == digest


def test_arguments_that_a_tool_changes_in_place_are_read_again():
    watch, args = Watch(GOAL, Detection()), {"command": "ls"}
    watch.before(Call(tool="bash", args=args))
    args["command"] = "pytest"
    assert watch.digest(sh("pytest").but(args=args)).summary == "pytest"


def test_a_step_keeps_its_own_id_and_time_after_a_preview():
    watch = Watch(GOAL, Detection())
    watch.preview(Call(tool="bash", args={"command": "ls"}, id="a", at=1))
    digest = watch.digest(sh("ls", id="b", at=2))
    assert (digest.id, digest.at) == ("b", 2)


@pytest.mark.parametrize("path", ["calc.py", "tests/test_calc.py", "Makefile", "pyproject.toml", "tests/data.json"])
@pytest.mark.parametrize(("before", "after"), [("x = 1\n", "x = 2\n"), ("", "x = 1\n"), ("x = 1\n", None), (None, "")])
def test_changes_are_judged_when_nothing_has_failed(path, before, after):
    watch, changes = Watch("Add a sub function", Detection()), [Change(path=path, before=before, after=after)]
    assert watch.changed(changes) == []
    assert watch.at_stop("") == watch.at_stop(None) == []
    assert watch.receipt("Added it.", changes) == ()
