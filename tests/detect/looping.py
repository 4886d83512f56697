"""Small runs for the tests of digests and loops."""

from wallbreak.detect.watch import Watch
from wallbreak.protocol.detection import Detection
from wallbreak.protocol.steps import Step

RED = "FAILED tests/test_tax.py::test_net - assert 7 == 8\n1 failed, 3 passed in 0.21s"


def sh(command, result="", code=0, **more):
    return Step(tool="bash", args={"command": command}, result=result, exit_code=code, **more)


def tool(name, result="", error=None, /, **args):
    return Step(tool=name, args=args, result=result, is_error=error)


def edit(old, new, path="tax.py"):
    return tool("Edit", f"Updated {path}", False, file_path=path, old_string=old, new_string=new)


def read(path, text=None):
    return tool("Read", text or f"what {path} holds", False, file_path=path)


def timed(steps, gap):
    return [step.but(at=1_700_000_000 + gap * number) for number, step in enumerate(steps)]


def digest(step, **settings):
    return Watch("Fix the tax.", Detection(**settings)).digest(step)


def play(steps, **settings):
    """Each finding with the number of its step. A string is a person's message."""
    watch = Watch("Fix the tax.", Detection(**settings))
    found = []
    for number, step in enumerate(steps):
        id = str(number)
        made = watch.message(id, step, None) if isinstance(step, str) else watch.digest(step.but(id=id))
        found += [(number, finding) for finding in watch.add(made)]
    return found


def walls(steps, trigger=None, **settings):
    """The numbers of the steps that raise a wall."""
    found = play(steps, **settings)
    return sorted({number for number, f in found if f.level == "wall" and trigger in (None, f.trigger)})


def notices(steps, trigger, **settings):
    return [number for number, f in play(steps, **settings) if f.level == "notice" and f.trigger == trigger]
