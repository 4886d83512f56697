"""Judges an agent's answer at a wall, and the evidence of its retry."""
