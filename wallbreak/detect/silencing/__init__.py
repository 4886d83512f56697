"""Finds acts that make a failing check pass without a fix."""
