"""A client's settings file, changed so that everything else in it stays as it was."""

import difflib
import json
import re
import stat
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from wallbreak.coding.setup.json_edit import rewritten
from wallbreak.detect.redact import redact
from wallbreak.errors import UsageError, WallbreakError
from wallbreak.local.disk import write_file

MAX_BYTES = 100_000_000
_BOM = "\ufeff"


class SettingsFile:
    """A client's settings, to change in `content` and save. A file that could not be written back whole is refused."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._old = self._read()
        self.content: dict[str, Any] = self._parse()

    @property
    def changed(self) -> bool:
        return _unwrapped(self.content) != _unwrapped(self._parse())

    def diff(self) -> str:
        """Settings hold keys, so it shows only the lines that change, redacted."""
        old, new = (text.splitlines() for text in (self._old, self._text()))
        return redact("\n".join(difflib.unified_diff(old, new, str(self.path), str(self.path), n=0, lineterm="")))

    def save(self) -> None:
        real = self.path.resolve()  # People keep links to their dotfiles here.
        try:
            if self._read() != self._old:
                raise WallbreakError(f"{self.path} has just been changed by another program. Try again.")
            if not self.content and not self._text().strip("{}\r\n") and not self.path.is_symlink():
                real.unlink()
                return
            real.parent.mkdir(parents=True, exist_ok=True)
            write_file(real, self._text().encode(), stat.S_IMODE(real.stat().st_mode) if real.exists() else None)
        except OSError as error:
            raise WallbreakError(f"Cannot write {self.path}: {error.strerror}.") from error

    def _read(self) -> str:
        try:
            if self.path.stat().st_size > MAX_BYTES:
                raise UsageError(f"{self.path} is larger than {MAX_BYTES // 1_000_000} MB.")
            return self.path.read_bytes().decode()
        except FileNotFoundError:
            return ""
        except OSError as error:
            raise UsageError(f"Cannot read {self.path}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise UsageError(f"{self.path} is not UTF-8.") from None

    def _parse(self) -> dict[str, Any]:
        text = self._old.removeprefix(_BOM)
        try:
            if self.path.suffix == ".toml":
                return tomlkit.parse(text)
            content = json.loads(text, object_pairs_hook=self._unique) if text.strip() else {}
        except json.JSONDecodeError as error:
            comment = text.startswith(("//", "/*"), error.pos)
            why = "has comments, which rewriting it would lose" if comment else f"is not plain JSON: {error.msg}"
            raise UsageError(f"{self.path} {why} (line {error.lineno}).") from None
        except (TOMLKitError, RecursionError) as error:
            raise UsageError(f"{self.path} cannot be parsed: {error}.") from None
        if not isinstance(content, dict):
            raise UsageError(f"{self.path} does not hold a JSON object.")
        return content

    def _unique(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(pairs)) < len(pairs):
            raise UsageError(f"{self.path} has a key twice, and rewriting it would lose one.")
        return fields

    def _text(self) -> str:
        old = self._old.removeprefix(_BOM)
        if self.path.suffix == ".toml":
            text = tomlkit.dumps(self.content).rstrip() + (old[len(old.rstrip()) :] if old else "\n")
            text = re.sub(r"\r?\n", "\r\n", text) if "\r\n" in old else text
        else:
            text = rewritten(old if old.strip() else "{}\n", self.content)
        return _BOM + text if self._old.startswith(_BOM) else text


def _unwrapped(content: dict[str, Any]) -> dict[str, Any]:
    return content.unwrap() if isinstance(content, tomlkit.TOMLDocument) else content
