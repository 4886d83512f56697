"""Changes to rules that a history from before them must replay without. See docs/upgrades.md."""

PATCHES: tuple[str, ...] = ()
