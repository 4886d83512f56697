"""Follows checks: what each covers, what its failure is about, and whether that still stands."""
