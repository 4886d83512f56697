"""Reads and cuts text: prose, source code and tool output."""
