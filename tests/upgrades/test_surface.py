import difflib

import pytest

from tests.upgrades import surface
from tests.upgrades.release import RELEASES

ALLOWED = """
The public surface has changed. Allowed: a new name, command, flag, route, tool or enum member; a new field or argument
that has a default and comes last or by keyword; a parameter's type made wider. Not allowed: removing or renaming
anything, changing a default or the order of arguments, or a new required argument of something that exists.
"""
OLD = """
def wallbreak.f(a: int, b: int = 1, *, c: str = '') -> None
wallbreak.Undo.inverse: str (required)
wallbreak run
wallbreak run: --id VALUE
"""


@pytest.fixture(scope="module")
def rendered():
    return surface.render()


def test_the_surface_is_the_one_written_down(rendered):
    changes = difflib.unified_diff(surface.FILE.read_text().splitlines(), rendered.splitlines(), lineterm="", n=0)
    if changes := "\n".join(changes):
        pytest.fail(f"{ALLOWED}If this is allowed, run: python -m tests.upgrades.surface\n{changes}", pytrace=False)


@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_the_surface_keeps_all_that_a_release_had(release, rendered):
    if broken := surface.broken(release.text("surface.txt"), rendered):
        pytest.fail("\n".join([f"{ALLOWED}Programs written for {release} would break on:", *broken]), pytrace=False)


@pytest.mark.parametrize(
    ("old", "new", "breaks"),
    [
        ("b: int = 1,", "b: int = 1, d: int = 2,", False),
        ("c: str = ''", "d: int = 2, c: str = ''", False),
        ("a: int", "a: int | str", False),
        ("--id VALUE", "--id VALUE\nwallbreak run: --lane VALUE", False),
        ("--id VALUE", "--id VALUE\nwallbreak walk\nwallbreak walk: argument 1, ID (required)", False),
        ("b: int = 1", "d: int = 2, b: int = 1", True),
        ("b: int = 1", "b: int = 2", True),
        ("c: str = ''", "c: str = '', d: int", True),
        ("c: str", "see: str", True),
        ("def ", "async def ", True),
        ("--id", "--name", True),
        ("--id VALUE", "--id VALUE\nwallbreak run: --lane VALUE (required)", True),
        ("str (required)", "str (required)\nwallbreak.Undo.queue: str (required)", True),
    ],
)
def test_additions_pass_and_all_else_breaks(old, new, breaks):
    assert bool(surface.broken(OLD, OLD.replace(old, new))) is breaks
