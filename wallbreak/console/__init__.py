"""The operator's web page and its JSON API."""

from wallbreak.console.access import Access
from wallbreak.console.app import create_app

__all__ = ["Access", "create_app"]
