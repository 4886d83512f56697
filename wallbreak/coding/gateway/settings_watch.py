"""Notices when Wallbreak's settings or hooks change during an agent's turn, as a script could make them."""

from contextlib import suppress
from pathlib import Path

from wallbreak.coding.dialects.dialect import Dialect
from wallbreak.detect.steps import own_calls
from wallbreak.settings import FILE


class SettingsWatch:
    """Remembers the settings files of one turn. It reads them itself, because most are outside the working tree."""

    def __init__(self, dialect: Dialect, project: Path, home: Path) -> None:
        hooks = (dialect.places(project).hooks, dialect.places(None).hooks)
        paths = (project / FILE, project / "pyproject.toml", home / FILE, *filter(None, hooks))
        self._texts = {path: _text(path) for path in paths}

    def changed(self) -> list[Path]:
        """The files whose part for Wallbreak has changed since the last look."""
        before, self._texts = self._texts, {path: _text(path) for path in self._texts}
        edited = (path for path in before if before[path] != self._texts[path])
        return [path for path in edited if own_calls.is_settings(str(path), before[path], self._texts[path])]


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(encoding="utf-8-sig", errors="replace")
    return ""
