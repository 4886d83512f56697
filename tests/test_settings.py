import pytest

from wallbreak import Assignment, settings
from wallbreak.errors import UsageError


def test_the_environment_outranks_the_project_which_outranks_the_home(tmp_path):
    (settings.home() / "wallbreak.toml").write_text('lane = "home"\nmode = "advise"\ntriggers.cycle = "off"')
    (tmp_path / "pyproject.toml").write_text('[tool.wallbreak]\nlane = "pyproject"\nmax_attempts = 5')
    saved_on_windows = '\ufefflane = "file"\r\nrecovery_timeout = 20\r\ntriggers.silencing = "notice"\r\n'
    (tmp_path / "wallbreak.toml").write_bytes(saved_on_windows.encode())
    (tmp_path / "src").mkdir()
    loaded = settings.load(tmp_path / "src", {"WALLBREAK_RECOVERY_TIMEOUT": "10", "WALLBREAK_DATA": "ignored"})
    assert (loaded.lane, loaded.mode, loaded.max_attempts, loaded.recovery_timeout) == ("file", "advise", 5, 10)
    assert (loaded.project, set(loaded.policy.triggers)) == (str(tmp_path), {"cycle", "silencing"})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("failure_threshold = 2", "wallbreak.toml: failure_threshold: .* 3"),
        ("failure_threshold = 11", "failure_threshold: .* 10"),
        ("recovery_timeout = 9", "recovery_timeout: .* 10"),
        ("recovery_timeout = 301", "recovery_timeout: .* 300"),
        ("mdoe = 'observe'", "mdoe: unknown name"),
        ("mode = ", "Cannot read .*wallbreak.toml"),
    ],
)
def test_a_bad_setting_is_named_with_its_file(tmp_path, text, cause):
    (tmp_path / "wallbreak.toml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        settings.load(tmp_path)


CONFLICT = '<<<<<<< HEAD\nversion = "1"\n=======\nversion = "2"\n>>>>>>> other\n'


@pytest.mark.parametrize("text", [f"[project]\n{CONFLICT}", "tool = 3", "[tool.wallbreak-docs]\nx = ", "\0\xff["])
def test_another_tools_broken_pyproject_is_not_wallbreaks_concern(tmp_path, text):
    (tmp_path / "pyproject.toml").write_bytes(text.encode("latin-1"))
    (tmp_path / "src").mkdir()
    assert settings.load(tmp_path / "src").project == str(tmp_path / "src")


def test_wallbreaks_tables_hold_while_the_rest_of_pyproject_is_broken(tmp_path):
    ours = '[tool.wallbreak]\ntracked = [\n  "cycle",\n]\n\n[tool.wallbreak.lane_owners]\napi = "lead"\n'
    (tmp_path / "pyproject.toml").write_text(f"[project]\n{CONFLICT}{ours}[tool.ruff]\nline-length = ")
    loaded = settings.load(tmp_path)
    assert (loaded.tracked, loaded.lane_owners) == (("cycle",), {"api": "lead"})


@pytest.mark.parametrize(("file", "head"), [("wallbreak.toml", ""), ("pyproject.toml", "[tool.wallbreak]\n")])
@pytest.mark.parametrize(
    "damage",
    [CONFLICT, "mode = \n", "mdoe = 1\n", "max_attempts = 0\n", 'tracked = ["a",\n', "triggers.cycle.threshold = 1\n"],
)
def test_a_bad_line_costs_only_itself(tmp_path, file, head, damage):
    (tmp_path / file).write_text(f'{head}task_queue = "ours"\n{damage}fail_closed = true\npriors = [\n"A.md",\n]\n')
    loaded, problem = settings.salvage(tmp_path)
    assert (loaded.task_queue, loaded.fail_closed, loaded.priors) == ("ours", True, ("A.md",))
    assert file in problem


@pytest.mark.parametrize(
    ("text", "closed"),
    [
        ("fail_closed = tru", True),
        ('fail_closed = "always"', True),
        ("<<<<<<< HEAD\nfail_closed = false\n=======\nfail_closed = true\n>>>>>>> other", True),
        ("fail_closed = false\nmode = ", False),
        ("# fail_closed = true\nmode = ", False),
    ],
)
def test_damage_never_turns_fail_closed_off(tmp_path, text, closed):
    (tmp_path / "wallbreak.toml").write_text(text)
    assert settings.salvage(tmp_path).settings.fail_closed is closed


def test_a_bad_variable_gives_way_to_the_file(tmp_path):
    (tmp_path / "wallbreak.toml").write_text("max_attempts = 5")
    environ = {"WALLBREAK_MAX_ATTEMPTS": "many", "WALLBREAK_TRACKED": "a,b", "WALLBREAK_LANE_OWNERS__API": "lead"}
    loaded, problem = settings.salvage(tmp_path, environ)
    assert (loaded.max_attempts, loaded.lane_owners) == (5, {"api": "lead"})
    assert "WALLBREAK_TRACKED" in problem


def test_broken_files_block_no_command_that_halts_or_undoes(machine):
    ran = machine.run("run", "Write it", "--id", "job", "--done", "true", "--no-wait", "--", "touch", "made")
    assert ran.returncode == 0, ran.stderr
    with Assignment("Go on", id="open", settings=machine.settings()):
        pass
    machine.run("server", "stop")
    for folder in (machine.project, machine.home):
        (folder / "wallbreak.toml").write_text(CONFLICT)
    for command in (["status"], ["pause", "open"], ["eject", "open"], ["rollback", "job"]):
        done = machine.run(*command)
        assert (done.returncode, "wallbreak.toml" in done.stderr) == (0, True), done.stderr
    assert not (machine.project / "made").exists()
