"""Reads shell command lines."""
