"""Wallbreak's logger."""

import logging
from typing import Any

import structlog


def log(**context: Any) -> Any:
    """Goes through structlog if the host has configured it, and otherwise through `logging`: an unconfigured
    structlog prints everything to standard output, which may be the host's data."""
    if structlog.is_configured():
        return structlog.get_logger("wallbreak", **context)
    render = structlog.processors.LogfmtRenderer(key_order=["event"])
    return structlog.wrap_logger(logging.getLogger("wallbreak"), [render], structlog.stdlib.BoundLogger, **context)
