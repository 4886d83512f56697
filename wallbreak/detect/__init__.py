"""Digests, redaction, triggers and every judgement of text. Pure: no I/O, no clock, no Temporal."""
