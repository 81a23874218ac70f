"""A throw-away PostgreSQL server. Import the `postgres` fixture for its URL."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import wait_for

PASSWORD = "tide-table-7741"


@pytest.fixture(scope="session")
def postgres():
    psycopg = pytest.importorskip("psycopg")
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not initdb:
        pytest.skip("PostgreSQL's initdb is not installed")
    programs = Path(initdb).resolve().parent
    # Not under pytest's folder, which another user may not enter.
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        options = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        Path(folder, "password").write_text(PASSWORD)
        Path(folder, "password").chmod(0o644)
        settings = ["--username=tester", "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "--no-locale"]
        subprocess.run([programs / "initdb", "-D", "data", "-E", "UTF8", *settings], check=True, **options)
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        url = f"postgresql://tester:{PASSWORD}@127.0.0.1:{port}/postgres"
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]

        def is_ready():
            assert server.poll() is None, "PostgreSQL did not start"
            try:
                psycopg.connect(url).close()
            except psycopg.OperationalError:
                return False
            return True

        with subprocess.Popen(command, **options) as server:
            try:
                wait_for(is_ready)
                yield url
            finally:
                server.send_signal(signal.SIGINT)
