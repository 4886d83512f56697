"""A Postgres server of the tests' own."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg


class Postgres:
    def __init__(self, programs):
        self._programs = programs
        self._folder = Path(tempfile.mkdtemp(prefix="wallbreak-postgres-"))
        self._as = {}
        if os.getuid() == 0:  # Postgres refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._as = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def __enter__(self):
        self._run("initdb", "--no-sync", "--auth=trust", "--username=wallbreak", "--encoding=UTF8", "--locale=C")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self._folder} -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def url(self, database, user="wallbreak"):
        return f"postgresql://{user}:hunter2@127.0.0.1:{self.port}/{database}"

    def emptied(self):
        """The one database that most tests use in turn, which is much faster than one for each."""
        self.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        return self.url("postgres")

    def database(self, name, owner="wallbreak"):
        self.execute(f"CREATE DATABASE {name} OWNER {owner}")
        return self.url(name, owner)

    def has_pgvector(self):
        query = "SELECT default_version FROM pg_available_extensions WHERE name = 'vector'"
        with psycopg.connect(self.url("postgres")) as connection:
            found = connection.execute(query).fetchone()
        return bool(found) and tuple(map(int, found[0].split("."))) >= (0, 8)

    def execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program, *args):
        command = [self._programs / program, "--pgdata=data", *args]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, **self._as)
        assert done.returncode == 0, done.stdout + done.stderr
