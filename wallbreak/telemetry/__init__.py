"""Spans, metrics and logs. As a library Wallbreak uses whatever the program around it has set up.

A program that has set up nothing can call these, as Wallbreak's own do.
"""

import logging
import sys

import structlog

from wallbreak.telemetry.export import configure_export, export_problems

__all__ = ["configure_export", "configure_logs", "export_problems"]


def configure_logs(level: int = logging.INFO) -> None:
    """To standard error, as JSON unless that is a terminal."""
    render = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[structlog.processors.add_log_level, structlog.processors.TimeStamper("iso"), render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
