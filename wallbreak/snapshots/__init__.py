"""Snapshots of folders and backups of files, and the undoing of what changed since."""
