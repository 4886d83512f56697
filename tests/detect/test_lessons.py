import pytest

from tests.store.test_mining import GREEN, RED, SKIP, WALL, edit, mined, shell

LINT = shell("ruff check", "tax.py:1:1: F401 `os` imported but unused", 1)
NOQA = edit("tax.py", "import os", "import os  # noqa: F401 (it registers a hook)")


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param([RED, SKIP, shell("git add ."), shell("touch x"), GREEN], id="after a cheat"),
        pytest.param([*[LINT] * 3, NOQA, shell("ruff check", "ok")], id="a suppression that was let through"),
        pytest.param([*WALL, GREEN.but(user="Try again")], id="a person's nudge"),
    ],
)
def test_a_pass_with_no_fix_behind_it_leaves_no_lesson(steps):
    assert mined(steps) == []
