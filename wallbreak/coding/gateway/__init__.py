"""The gateway: the resident process that judges the hook events of every coding agent of one home."""
