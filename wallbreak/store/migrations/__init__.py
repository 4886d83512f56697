"""The schema's versions, for SQLite and Postgres alike."""

from pathlib import Path

from sqlalchemy import Connection

VERSIONS = ("0001", "0002", "0003")
"""Oldest first. Listed here so that opening a current store need not import Alembic."""


def upgrade(connection: Connection) -> None:
    """Bring the schema up to date, inside the caller's transaction."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, "head")
