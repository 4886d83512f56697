"""Judges stops, handoffs and doubts."""
