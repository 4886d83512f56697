"""Puts Wallbreak into a coding client's settings, takes it out, and checks that it works."""
