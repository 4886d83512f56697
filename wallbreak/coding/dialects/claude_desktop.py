"""Claude Desktop's chat, which has no hooks."""

from pathlib import Path
from typing import ClassVar

from wallbreak.coding.dialects.dialect import Dialect, Places, application_folder
from wallbreak.coding.dialects.events import Occasion
from wallbreak.errors import UsageError


class ClaudeDesktop(Dialect):
    name = "claude-desktop"
    title = "Claude Desktop"
    moments: ClassVar[dict[str, Occasion]] = {}
    limits = ("The chat has no hooks, so Wallbreak advises when it is called. For the Code tab, install claude-code.",)
    afterwards = "Restart Claude Desktop."

    def places(self, project: Path | None) -> Places:
        if project:
            raise UsageError("Claude Desktop has no settings per project. Leave out --project.")
        return Places(None, application_folder("Claude") / "claude_desktop_config.json")
