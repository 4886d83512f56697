"""Builds the workers that serve Wallbreak's task queues."""
