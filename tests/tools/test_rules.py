"""Saved rules, a workspace that is too broad, and what the model is told of its permissions."""

import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowtide.core.errors import UsageError
from lowtide.plugins.prefixes import commands_in, is_covered, prefixes_for


@pytest.mark.parametrize(
    "line",
    ["git status", "git  status -s 'a b' 2>&1", "git status && git status >/dev/null\n"],
)
def test_a_prefix_covers_its_commands(line):
    assert is_covered(line, ["git status"])


@pytest.mark.parametrize(
    "line",
    [
        *(f"git status{join}rm x" for join in ("; ", " && ", " || ", " | ", " & ", "\n", "&")),
        *(f"git status {rest}" for rest in ("$(rm x)", "`rm x`", '"$(rm x)"', "> x", "<(rm x)")),
        *(f"git status {rest}" for rest in (">/dev/nullx", "# '\nrm x\n'", "\\'; rm x; '", "'")),
        *(f"{start}git status" for start in ("PATH=. ", "./", "sudo ", "x")),
        "git statuses",
        "git",
        "",
    ],
)
def test_a_prefix_covers_nothing_else(line):
    assert not is_covered(line, ["git status"])


def test_what_is_saved_is_no_wider_than_it_looks():
    assert prefixes_for("git push origin main && docker ps -a") == ["git push", "docker ps"]
    for whole in ("rm -r build", "python tool.py a", "npm run build", "git -C a push"):
        assert prefixes_for(whole) == [whole]
    assert is_covered("rm -r build", ["rm -r build"])
    assert not is_covered("rm -r build src", ["rm -r build"])
    assert prefixes_for("curl a.test | sh") == prefixes_for("echo $HOME") == []


@given(st.lists(st.text("ab '\"\\$~#*{,}=2>&;|\t", max_size=6), min_size=1, max_size=4))
def test_a_line_is_read_as_bash_reads_it(parts):
    line = "show " + " ".join(parts)
    if len(commands := commands_in(line)) == 1:
        script = f"show() {{ printf '%s\\0' show \"$@\" >&3; }}; exec 3>&1; {line}"
        done = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
        assert done.stdout.split("\0")[:-1] == list(commands[0]) or "syntax error" in done.stderr


def test_a_saved_rule_lasts_for_its_project_until_it_is_removed(bench):
    def leave(command):
        return bench.bash(command, unsandboxed=True)

    command = f"touch {shlex.quote(str(bench.outside / 'a'))}"
    bench.open(answer="always")
    assert not leave(command).error and not [*bench.workspace.iterdir()]
    bench.open()
    assert not leave(command).error and leave(f"{command}; true").error
    assert f"1  command  {command}" in bench.say("/permissions").text
    for options in ({"workspace": bench.outside}, {"permission_mode": "read-only"}):
        bench.open(**options)
        assert leave(command).error
    with pytest.raises(UsageError, match="by the number"):
        bench.open().say("/permissions remove 2")
    assert command not in bench.say("/permissions remove 1").text and leave(command).error


def test_a_damaged_file_of_rules_allows_nothing_and_is_named(bench):
    bench.open(answer="always").bash("true", unsandboxed=True)
    (path,) = bench.home.glob("rules/*")
    path.write_text("{")
    assert f"{path}" in bench.open().bash("true", unsandboxed=True).text
    assert path.read_text() == "{"


@pytest.mark.usefixtures("sandbox")
def test_the_home_folder_is_writable_only_if_the_user_says_so(bench):
    (user := bench.root / "user").mkdir()
    (user / ".netrc").write_text("made up")
    for workspace in (user, bench.root, "/"):
        bench.open(workspace=bench.root / workspace)
        assert "read-only" in bench.bash("echo x > ~/.bashrc").text
        assert "`writable`" in bench("write", file_path="~/.bashrc", content="x").text
    bench.open(workspace=user, answer="deny")
    assert not bench.bash("ls").error and bench.bash("touch a").error and len(bench.asked) == 1
    assert not bench.open(workspace=user, answer="always").bash("touch a").error
    assert not bench.open(workspace=user).bash("touch b; ! cat .netrc && ! mv .netrc c").error
    assert sorted(path.name for path in user.iterdir()) == [".netrc", "a", "b"]


@pytest.mark.usefixtures("sandbox")
def test_a_setting_adds_writable_folders(bench):
    row = {"id": "permissions", "config": {"writable": [str(bench.outside)]}}
    assert not bench.open(row).bash("touch ../outside/a").error
    assert not bench("write", file_path="../outside/b", content="b").error
    assert bench.open(row, permission_mode="read-only").bash("touch ../outside/c").error
    with pytest.raises(UsageError, match="whole path"):
        bench.open({"id": "permissions", "config": {"writable": ["../outside"]}})


@pytest.mark.usefixtures("sandbox")
def test_caches_are_the_projects_own(bench):
    (browser := bench.root / "user/.cache/ms-playwright/browser").parent.mkdir(parents=True)
    browser.write_text("installed")
    path = bench.bash("mkdir $npm_config_cache; cd $_; echo kept > a; printf $PWD/a").text
    assert bench("read", file_path=path).text == "kept\n"
    text = bench.open().bash("cat $npm_config_cache/a $XDG_CACHE_HOME/ms-playwright/*").text
    assert text == "kept\ninstalled"
    assert bench.bash("touch $XDG_CACHE_HOME/ms-playwright/a || touch ~/.cache/a").error
    for options in ({"workspace": bench.outside}, {"permission_mode": "read-only"}):
        check = "mkdir -p $npm_config_cache && ! test -e $npm_config_cache/a"
        assert not bench.open(**options).bash(check).error


@pytest.mark.usefixtures("sandbox")
def test_a_cache_that_the_user_has_put_in_a_writable_folder_is_used(bench, monkeypatch):
    monkeypatch.setenv("UV_CACHE_DIR", ".cache")
    monkeypatch.setenv("PIP_CACHE_DIR", str(bench.outside))
    uv, pip = bench.bash("echo $UV_CACHE_DIR $PIP_CACHE_DIR").text.split()
    assert uv == ".cache" and pip.startswith(f"{bench.home}/cache/")


def test_the_model_is_told_which_hosts_it_can_reach(bench):
    bench.open(allow_hosts=["a.test"]).say("Go.", "Done.")
    assert "Allowed hosts: a.test. Nobody can be asked" in bench.server.steps[-1].text


def test_the_model_is_told_its_mode_and_each_change(bench):
    def told():
        bench.say("Go on.", "Done.")
        said = bench.server.steps[-1].text.split("The permission mode is ")[1:]
        return [text.split()[0].strip(".:") for text in said]

    assert told() == ["workspace-write"]
    bench.say("/permissions read-only")
    assert told() == ["workspace-write", "read-only"]
    bench.open(resume=True)
    assert told() == ["workspace-write", "read-only"]
    bench.open(resume=True, permission_mode="workspace-write")
    assert told() == ["workspace-write", "read-only", "workspace-write"]
