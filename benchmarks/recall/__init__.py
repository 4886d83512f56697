"""Recall: whether it finds the right lesson, and how fast."""
