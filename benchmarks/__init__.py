"""Measurements. Each module or package whose name has no leading underscore is one, run by `python -m benchmarks`."""
