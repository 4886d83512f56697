"""A real database for side effects, and its inverses. Workers load these by name, so they can be killed midway."""

import os
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

from wallbreak import Inverse, Undo


def sql(db, statement, *values):
    with closing(sqlite3.connect(db, timeout=30)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def create(db):
    sql(db, "create table orders (name text primary key)")
    sql(db, "create table undone (name text, key text unique)")
    sql(db, "insert into orders values ('there before')")
    return db


def orders(db):
    return [name for (name,) in sql(db, "select name from orders order by rowid")]


def undone(db):
    return [name for (name,) in sql(db, "select name from undone order by rowid")]


async def place(job, db, name):
    async with job.undoable("place_order", {"name": name}, undo_for(db, name)):
        sql(db, "insert into orders values (?)", name)


def undo_for(db, name):
    return Undo(inverse="cancel_order", args={"db": str(db), "name": name})


def _crash_point(db, name):
    """Kills the worker, once, if the test has left a file of this name beside the database."""
    mark = Path(db).with_name(name)
    if mark.exists():
        mark.unlink()
        os.kill(os.getpid(), signal.SIGKILL)


def cancel_order(db, name, idempotency_key):
    if Path(db).with_name(f"locked-{name}").exists():
        raise PermissionError(f"order {name} is locked")
    _crash_point(db, f"kill-before-{name}")
    sql(db, "delete from orders where name = ?", name)
    _crash_point(db, f"kill-during-{name}")
    sql(db, "insert or ignore into undone values (?, ?)", name, idempotency_key)
    _crash_point(db, f"kill-after-{name}")


checked = Inverse(cancel_order, happened=lambda db, name: name in orders(db))
