import pytest

from wallbreak import settings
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
