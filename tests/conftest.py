"""Fixtures for every test: the scripted server, and lowtide in a scratch home and workspace."""

import os
import shutil
import subprocess

import pytest
from driver import Lowtide
from hypothesis import HealthCheck, settings
from scripted import Server

# Hundreds of processes are started, and each would compile the whole package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch):
    for name in list(os.environ):
        if name.endswith("_API_KEY") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def anyio_backend():
    """Lets a test marked `pytest.mark.anyio` be a coroutine."""
    return "asyncio"


@pytest.fixture(scope="session")
def sandbox():
    """For a test that runs bash without full access."""
    trial = "bwrap --unshare-all --ro-bind / / --proc /proc true"
    if subprocess.run(trial, shell=True, capture_output=True).returncode:
        pytest.skip("needs bubblewrap (bwrap), with user namespaces allowed")


@pytest.fixture(scope="session")
def chromium():
    return shutil.which("chromium") or pytest.skip("needs chromium on the PATH")


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def lowtide(server, tmp_path, monkeypatch):
    driver = Lowtide(server, tmp_path)
    monkeypatch.setenv("LOWTIDE_HOME", str(driver.home))
    monkeypatch.setenv("HOME", str(driver.user_home))
    yield driver
    driver.stop()
