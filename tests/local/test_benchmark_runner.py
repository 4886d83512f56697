import shutil
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("names", "code", "ran"), [([], 1, ["broken", "package"]), (["package"], 0, ["package"]), (["_shared"], 2, [])]
)
def test_the_chosen_benchmarks_all_run_and_any_failure_fails(pytestconfig, tmp_path, names, code, ran):
    folder = tmp_path / "benchmarks"
    (folder / "package").mkdir(parents=True)
    shutil.copy(pytestconfig.rootpath / "benchmarks/__main__.py", folder)
    for name in ("__init__.py", "package/__init__.py", "_shared.py"):
        (folder / name).touch()
    (folder / "broken.py").write_text("print('ran broken'); raise SystemExit(3)")
    (folder / "package/__main__.py").write_text("print('ran package')")

    done = subprocess.run([sys.executable, "-m", "benchmarks", *names], cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == code
    assert [line.removeprefix("ran ") for line in done.stdout.splitlines() if line.startswith("ran ")] == ran
