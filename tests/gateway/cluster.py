"""A real PostgreSQL server of the tests' own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path


def programs():
    """The folder of `initdb`, which Debian keeps off the PATH."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(path).resolve().parent for path in found if path), None)


class Cluster:
    def __enter__(self):
        self._user = "nobody" if os.geteuid() == 0 else None  # the server refuses to be root
        self._folder = tempfile.mkdtemp(prefix="lowtide-pg-")
        if self._user:
            shutil.chown(self._folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._run(
            "initdb",
            "-D",
            "data",
            "-U",
            "lowtide",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off"
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def crash(self):
        self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")

    def database(self):
        """The URL of the one database, emptied."""
        url = f"postgresql://lowtide@127.0.0.1:{self.port}/postgres"
        self.sql(url, "DROP TABLE IF EXISTS lowtide_log, lowtide_schema")
        return url

    def sql(self, url, statement):
        return self._run("psql", url, "-XAt", "-v", "ON_ERROR_STOP=1", "-c", statement)

    def _run(self, program, *arguments):
        done = subprocess.run(
            [programs() / program, *arguments],
            cwd=self._folder,
            user=self._user,
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
