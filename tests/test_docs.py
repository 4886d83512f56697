"""Runs the Python in README.md and docs/*.md.

- The ```python blocks of a page, in order, are one program. It runs in a process of its own, in an empty folder, and
  its environment leads to a real Temporal server and worker. It passes if it exits with 0, so show a result with
  `assert`. A page that defines `test_` functions is run by pytest.
- A block that another test runs has the line `<!-- run by tests/PATH -->` above it. That file must name the page.
- Nothing else exempts a block.
"""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

from wallbreak import testing

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_FENCED = re.compile(
    r"(?:^ *<!-- run by (?P<by>\S+) -->\s*?\n)?"
    r"^ *(?P<fence>`{3,}) *(?P<language>\w*)[^\n]*\n(?P<code>.*?)^ *(?P=fence)",
    re.MULTILINE | re.DOTALL,
)


class Block(NamedTuple):
    line: int
    code: str
    run_by: str | None


def blocks(text):
    return [
        Block(text.count("\n", 0, found.start("code")) + 1, textwrap.dedent(found["code"]), found["by"])
        for found in _FENCED.finditer(text)
        if found["language"].lower() in ("python", "py", "python3")
    ]


def program(chosen):
    """Each line keeps the number that it has in the page, for tracebacks."""
    source = ""
    for block in chosen:
        source += "\n" * (block.line - 1 - source.count("\n")) + block.code
    return source


def run(source, folder, environment):
    tests = re.search(r"^(async )?def test_", source, re.MULTILINE)
    path = folder / ("test_page.py" if tests else "page.py")
    path.write_text(source)
    runner = ["-m", "pytest", "-q", f"--basetemp={folder / 'tmp'}"] if tests else []
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    command = [sys.executable, *runner, path.name]
    return subprocess.run(command, cwd=folder, env=inherited | environment, capture_output=True, text=True, timeout=200)


def pages(*, ours):
    found = {page: [it for it in blocks(page.read_text()) if (it.run_by is None) == ours] for page in PAGES}
    return [pytest.param(page, chosen, id=page.name) for page, chosen in found.items() if chosen]


@pytest.mark.parametrize(("page", "chosen"), pages(ours=True))
def test_the_python_in_a_page_runs(page, chosen, address, tmp_path, tmp_path_factory):
    with testing.rig(address, tmp_path_factory.mktemp("rig")) as rig:
        done = run(program(chosen), tmp_path, rig.environment)
    assert done.returncode == 0, f"{page.name} failed:\n{done.stdout}\n{done.stderr}"


@pytest.mark.parametrize(("page", "chosen"), pages(ours=False))
def test_a_block_that_is_run_elsewhere_names_a_test_that_knows_the_page(page, chosen):
    for block in chosen:
        where, test = f"{page.name}:{block.line}", ROOT / block.run_by
        assert test.is_file(), f"{where} names {block.run_by}, which does not exist"
        assert test.is_relative_to(ROOT / "tests"), f"{where} names {block.run_by}, which is no test"
        assert page.name in test.read_text(), f"{where} names {block.run_by}, which does not mention the page"


def test_a_broken_block_fails_at_its_line_in_the_page(tmp_path):
    page = """\
```sh
false
```
<!-- run by tests/other.py -->

```python
skipped
```
1. In a list:
   ```python
   total = 2
   ```
```python title="more"
assert total == 3
```
"""
    found = blocks(page)
    assert [block.run_by for block in found] == ["tests/other.py", None, None]
    done = run(program(found[1:]), tmp_path, {})
    assert (done.returncode, "line 14" in done.stderr, "AssertionError" in done.stderr) == (1, True, True)
