"""Knows the prompts that an agent has written itself, which a client later submits as if a person had typed them."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from wallbreak.local.disk import private_folder, write_file

_COMPARED = 400
"""Characters. Claude Code cuts a scheduled prompt at 1,000 UTF-16 units."""


class OwnPrompts:
    """One agent's own prompts, as hashes. They are kept on disk, because a wake-up can follow a gateway's restart."""

    def __init__(self, home: Path, assignment: str) -> None:
        self._home = home
        self._path = home / "hooks" / f"{_hash(assignment)}.prompts"
        self._hashes: set[str] = set()
        with suppress(OSError, ValueError):
            self._hashes = set(self._path.read_text().split())

    def __contains__(self, prompt: str) -> bool:
        return _hash(prompt) in self._hashes

    def expect(self, prompts: Iterable[str], *, only: bool) -> None:
        """Adds these. If they are the `only` ones still to come, it forgets the rest."""
        before, self._hashes = self._hashes, {*map(_hash, prompts), *(() if only else self._hashes)}
        if self._hashes and self._hashes != before:
            private_folder(self._home, "hooks")
            write_file(self._path, " ".join(self._hashes).encode(), 0o600)
        elif before and not self._hashes:
            self._path.unlink(missing_ok=True)


def _hash(text: str) -> str:
    return hashlib.sha256(ascii(text.strip()[:_COMPARED]).encode()).hexdigest()[:24]
