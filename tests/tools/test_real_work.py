"""Real package managers in the default mode, against a registry of the test's own on loopback.

They take some seconds. Opt in with LOWTIDE_TEST_PACKAGES=1.
"""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from scripted import call

from lowtide.tools import hosts

pytestmark = [
    pytest.mark.usefixtures("sandbox"),
    pytest.mark.skipif(
        os.environ.get("LOWTIDE_TEST_PACKAGES") != "1", reason="set LOWTIDE_TEST_PACKAGES=1"
    ),
    pytest.mark.skipif(not all(map(shutil.which, ["npm", "uv"])), reason="needs npm and uv"),
]
WHEEL = {
    "tides.py": "LOW = 'ebb'\n",
    "tides-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tides\nVersion: 1.0\n",
    "tides-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "tides-1.0.dist-info/RECORD": "",
}
PACKAGE = {"name": "tides", "version": "1.0.0"}
PROJECT = {
    ".gitignore": ".venv\nnode_modules\n__pycache__\n",
    "pyproject.toml": "[project]\nname = 'a'\nversion = '1'\ndependencies = ['tides']\n",
    "package.json": json.dumps({"scripts": {"test": "node -p \"require('tides')\""}}),
    "test_a.py": "import tides, unittest\nclass T(unittest.TestCase):\n def test(_): tides.LOW\n",
}


@pytest.fixture
def registry(bench, monkeypatch):
    """Serves `tides` as pypi.test and npm.test, and returns its address."""

    async def resolve(name):
        assert name.endswith(".test")
        return ["127.0.0.1"]

    root = bench.root / "registry"
    (root / "simple/tides").mkdir(parents=True)
    with zipfile.ZipFile(root / "simple/tides/tides-1.0-py3-none-any.whl", "w") as wheel:
        for name, text in WHEEL.items():
            wheel.writestr(name, text)
    with tarfile.open(root / "tides.tgz", "w:gz") as archive:
        files = {"package.json": json.dumps(PACKAGE), "index.js": "module.exports = 'flood'"}
        for name, text in files.items():
            (member := tarfile.TarInfo(f"package/{name}")).size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    handler = partial(SimpleHTTPRequestHandler, directory=root)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        pypi, npm = (f"http://{name}.test:{server.server_port}" for name in ("pypi", "npm"))
        versions = {"1.0.0": PACKAGE | {"dist": {"tarball": f"{npm}/tides.tgz"}}}
        (root / "tides").write_text(json.dumps({"name": "tides", "versions": versions}))
        for name in [
            name for name in os.environ if name.upper().startswith(("PIP_", "UV_", "NPM_"))
        ]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("PIP_TRUSTED_HOST", "pypi.test")
        for name in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX"):
            monkeypatch.setenv(name, f"{pypi}/simple")
        (bench.root / "user").mkdir()
        (bench.root / "user/.npmrc").write_text(f"registry={npm}\naudit=false\n")
        monkeypatch.setattr(hosts, "resolve", resolve)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_days_work_needs_one_answer_for_each_host(bench, registry, monkeypatch):
    for name in ("AUTHOR_NAME", "COMMITTER_NAME", "AUTHOR_EMAIL", "COMMITTER_EMAIL"):
        monkeypatch.setenv(f"GIT_{name}", "a")
    for name, text in PROJECT.items():
        bench.put(name, text)
    start = "git init -q; git add .; git commit -qm one; git worktree add -q ../tree"
    subprocess.run(start, shell=True, cwd=bench.workspace, check=True)
    tree, python = bench.root / "tree", os.path.realpath(sys.executable)
    steps = {
        f"{python} -m venv .venv && .venv/bin/pip install tides": "Successfully installed",
        ".venv/bin/python -m unittest": "OK",
        "uv run --reinstall python -c 'import tides; print(tides.LOW)'": "ebb",
        "npm install tides && npm test": "flood",
        "curl -s --retry 9 --retry-connrefused localhost:8000/package.json": "tides",
        "git add -A && git commit -qm two && git log --format=%s": "two\none",
    }
    serve = call("bash", command=f"{python} -m http.server 8000", run_in_background=True)
    bench.open(workspace=tree, answer="session", allow_hosts=[registry])
    results = bench.calls(serve, *(call("bash", command=command) for command in steps))
    for result, expected in zip(results[1:], steps.values(), strict=True):
        assert expected in result.text and not result.error, result.text
    assert [approval.subject for approval in bench.asked] == ["pypi.test", "npm.test"]
    assert [path.name for path in (bench.root / "user").iterdir()] == [".npmrc"]
    bench.say("/undo")
    assert {name: (tree / name).read_text() for name in PROJECT} == PROJECT
    assert not (tree / "package-lock.json").exists() and not (tree / "uv.lock").exists()


@pytest.mark.parametrize(
    "command",
    [
        "npm install --registry https://npm.test tides",
        "npm install tides",
        "uv venv -q && uv pip install --default-index https://npm.test/simple tides",
    ],
)
def test_a_host_that_is_not_allowed_fails_without_a_long_wait(bench, registry, command):
    text = bench.bash(command, timeoutMs=30_000).text
    assert "--allow-host npm.test" in text and "[exit status" in text


def test_so_does_a_registry_on_the_users_loopback(bench, registry):
    install = f"npm view --registry http://{registry} tides@1.0.0 dist"
    assert "--allow-host localhost:" in bench.bash(install, timeoutMs=30_000).text
    assert "tides.tgz" in bench.open(allow_hosts=[registry]).bash(install).text
