"""A throw-away PostgreSQL server. The `postgres` fixture is its URL."""

import os
import pwd
import shutil
import signal
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from harness import wait_for

PASSWORD = "tide-table-7741"


class Server:
    def __init__(self, programs, folder):
        self._options = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self._options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        Path(folder, "password").write_text(PASSWORD)
        Path(folder, "password").chmod(0o644)
        settings = ["--username=tester", "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "--no-locale"]
        subprocess.run([programs / "initdb", "-D", "data", "-E", "UTF8", *settings], check=True, **self._options)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.url = f"postgresql://tester:{PASSWORD}@127.0.0.1:{port}/postgres"
        self._command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]

    def start(self):
        self._process = subprocess.Popen(self._command, **self._options)
        wait_for(self._is_ready)

    def stop(self, how=signal.SIGINT):
        """SIGQUIT stops it as a crash would."""
        self._process.send_signal(how)
        self._process.wait()

    @contextmanager
    def down(self):
        self.stop(signal.SIGQUIT)
        try:
            yield
        finally:
            self.start()

    def new_database(self, encoding="UTF8"):
        name = f"store_{os.urandom(4).hex()}"
        sql(self.url, f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}'")
        return self.url.removesuffix("postgres") + name

    def _is_ready(self):
        import psycopg

        assert self._process.poll() is None, "PostgreSQL did not start"
        try:
            psycopg.connect(self.url).close()
        except psycopg.OperationalError:
            return False
        return True


def sql(url, statement):
    """The rows of a statement, on either kind of database."""
    if url.startswith("sqlite:"):
        connection = sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None, timeout=60)
    else:
        import psycopg

        connection = psycopg.connect(url, autocommit=True)
    with closing(connection):
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


@pytest.fixture(scope="session")
def postgres_server():
    pytest.importorskip("psycopg")
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not initdb:
        pytest.skip("PostgreSQL's initdb is not installed")
    # Not under pytest's folder, which another user may not enter.
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(initdb).resolve().parent, folder)
        try:
            server.start()
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres(postgres_server):
    return postgres_server.url
