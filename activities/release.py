"""What is being released."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Release:
    repo: str
    version: str
    site: str
    """The folder that is published. It gets packages/CHANNEL/ and notes/."""

    @property
    def tag(self) -> str:
        return f"v{self.version}"
