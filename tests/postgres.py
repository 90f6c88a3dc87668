"""A throwaway PostgreSQL, on a Unix socket in a folder of its own."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support import eventually

SOCKET = ".s.PGSQL.5432"


def programs():
    """Debian keeps them off the PATH."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    return Path(found[0]).resolve().parent if found[0] else None


def require_postgres():
    if not programs():
        (pytest.fail if os.environ.get("REQUIRE_POSTGRES") else pytest.skip)("PostgreSQL's server is not installed")


def url_of(folder, database):
    return f"postgresql://outrider@/{database}?host={folder}"


class Postgres:
    def __init__(self, *settings):
        self.folder = Path(tempfile.mkdtemp(prefix="postgres"))
        self.socket = self.folder / SOCKET
        self._settings = [f"--{setting}" for setting in ("listen_addresses=", *settings)]
        self._numbers = itertools.count()
        self.as_owner = []
        if os.geteuid() == 0:  # which PostgreSQL refuses to be
            shutil.chown(self.folder, "nobody")
            # Popen's own `user` forks, which crashes the child while gRPC has calls in flight.
            self.as_owner = ["setpriv", "--reuid=nobody"]
        options = ["--username=outrider", "--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8", "data"]
        subprocess.run(
            [*self.as_owner, programs() / "initdb", *options], check=True, capture_output=True, cwd=self.folder
        )
        self.start()

    def start(self):
        command = [*self.as_owner, programs() / "postgres", "-D", "data", "-k", self.folder, *self._settings]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, stderr=log, cwd=self.folder)
        is_ready = [
            programs() / "pg_isready",
            "--quiet",
            "--host",
            self.folder,
            "--username=outrider",
            "--dbname=postgres",
        ]
        eventually(lambda: subprocess.run(is_ready).returncode == 0, within=60)

    def stop(self, how=signal.SIGQUIT):
        """SIGQUIT is a crash, which it must recover from. SIGINT is an orderly stop."""
        self.process.send_signal(how)
        self.process.wait()

    def sql(self, statement, url=None):
        command = [programs() / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", url or url_of(self.folder, "postgres")]
        return subprocess.check_output([*command, "--command", statement], text=True).strip()

    def new_database(self):
        self.sql(f"CREATE DATABASE {(name := f'test{next(self._numbers)}')}")
        return url_of(self.folder, name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)
