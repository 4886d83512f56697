"""Judges stops and handoffs."""
