"""Real servers for the opt-in tests, each on loopback."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager
from urllib.request import urlopen

from platformdirs import user_cache_path

CACHE = user_cache_path("lowtide-tests")  # found before a test changes HOME


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


@contextmanager
def serving(command, health, folder, environment=None):
    """Run `command` until the block ends, which begins once the URL `health` answers."""
    log, env = folder / "server.log", os.environ | (environment or {})
    with (
        log.open("w") as out,
        subprocess.Popen(command, stdout=out, stderr=out, cwd=folder, env=env) as process,
    ):
        try:
            deadline = time.monotonic() + 300
            while not _answers(health):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield
        finally:
            process.kill()


def _answers(url):
    try:
        with urlopen(url, timeout=5):
            return True
    except OSError:
        return False
