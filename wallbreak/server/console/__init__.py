"""The operator's web page and its JSON API."""

from wallbreak.server.console.access import Access
from wallbreak.server.console.app import create_app

__all__ = ["Access", "create_app"]
