"""The limits on what comes in from outside. docs/limits.md lists them, with those on an assignment's state.

Sizes of text are in characters.
"""

# A call's arguments, or its result. Past these they are cut, because a healthy agent must never be refused for them.
MAX_TEXT = 1 << 21
MAX_VALUES = 20_000
MAX_DEPTH = 32
MAX_NAME = 200
"""Of a tool, a lane, a surface or an inverse's task queue."""
CUT = "[cut by Wallbreak"
"""Opens the mark that stands for what was left out."""

# The edits of one call that are checked for silencing.
MAX_EDITS = 256
MAX_EDIT = 1 << 20
"""Of one file, patch or command line."""

# The terms of an assignment.
MAX_COMMAND = 4000
MAX_TERMS = 400_000
"""Bytes of JSON. They are carried over with the rest of the state, in one Temporal payload."""

MAX_BLOCK = 20_000

# One line or document of a transcript.
MAX_RECORD = 1 << 31
MAX_RECORD_KEPT = 1 << 28
"""Once its long strings are cut."""
MAX_RECORD_VALUES = 5_000_000
MAX_UNREAD_LINES = 100_000
"""Blank or broken lines in a row."""
