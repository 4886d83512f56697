"""The search attribute by which Temporal finds assignments. This imports nothing: every command loads it."""

STATE = "WallbreakState"
