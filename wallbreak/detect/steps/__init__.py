"""Reads a call and its result, and makes the digest that is kept of them."""
