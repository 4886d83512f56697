"""Coding agents: what each one sends to a hook, what it understands in reply, and where its settings are."""
