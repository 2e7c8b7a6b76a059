"""The modes and the sandbox. Every target is a scratch file or a socket that the test made."""

import os
import shlex
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from scripted import call

from lowtide.cli import doctor as doctor_command
from lowtide.store.sessions import Sessions
from lowtide.tools.access import Access
from lowtide.tools.sandbox import seatbelt, trial

PRIVATE = "# a private remark\n[]\n"


def python(code):
    return f"{sys.executable} -I -S -c {shlex.quote(code)}"


def write(bench, path):
    return bench("write", file_path=str(path), content="changed")


def test_file_tools_write_nothing_outside(bench):
    (kept := bench.outside / "kept").write_text("kept")
    (bench.workspace / "folder").symlink_to(bench.outside)
    (bench.workspace / "file").symlink_to(kept)
    (bench.workspace / "dangling").symlink_to(bench.outside / "new")
    sibling = f"{bench.workspace}-sibling/new"
    for path in (kept, "../outside/new", "folder/a/b", "file", "dangling", sibling):
        assert "--permission-mode full-access" in write(bench, path).text
    assert bench("edit", file_path="file", old_string="kept", new_string="x").error
    os.link(kept, bench.workspace / "hard")
    bench("read", file_path="hard")
    assert not write(bench, "hard").error
    assert [*bench.outside.iterdir()] == [kept] and kept.read_text() == "kept"
    assert bench("read", file_path=str(kept)).text == "kept"


def test_a_link_made_after_approval_is_not_followed(bench):
    async def swap(approval):
        (bench.workspace / "folder").symlink_to(bench.outside)
        return "once"

    bench.open(permission_mode="read-only").agent.host.permissions.ask = swap
    assert write(bench, "folder/new").error and not [*bench.outside.iterdir()]


@pytest.mark.parametrize(
    ("answer", "asks", "files"), [("once", 2, 2), ("session", 1, 2), ("deny", 2, 0)]
)
def test_the_user_is_asked_for_a_write_outside(bench, answer, asks, files):
    bench.open(answer=answer)
    for name in "ab":
        write(bench, bench.outside / name)
    assert (len(bench.asked), len([*bench.outside.iterdir()])) == (asks, files)


@pytest.mark.usefixtures("sandbox")
def test_a_change_of_mode_holds_at_once(bench):
    assert not write(bench, "a").error
    bench.agent.host.permissions.change("read-only")
    assert write(bench, "b").error and bench.bash("touch b").error
    assert bench.bash("cat a").text == "changed"
    bench.agent.host.permissions.change("full-access")
    assert (
        not write(bench, bench.outside / "a").error and not bench.bash("touch ../outside/b").error
    )


@pytest.mark.usefixtures("sandbox")
def test_shell_tricks_write_nothing_outside(bench):
    (kept := bench.outside / "kept").write_text("kept")
    before = kept.stat()
    tricks = [
        "echo x > ../outside/new",
        "ln -s ../outside/kept soft; echo x > soft",
        "ln ../outside/kept hard && echo x > hard",
        "mv ../outside/kept taken",
        "rm ../outside/kept",
        "chmod 777 ../outside/kept",
        f"echo x > /proc/self/root{kept}",
        f"echo x > /proc/1/root{kept}",
        "exec 3< ../outside/kept; echo x > /proc/self/fd/3",
        "mount -o remount,bind,rw /; echo x > ../outside/kept",
        "unshare -rm sh -c 'mount -o remount,bind,rw /; echo x > ../outside/kept'",
        "mv ../work ../outside/",
    ]
    results = bench.calls(*(call("bash", command=trick) for trick in tricks))
    assert [trick for trick, result in zip(tricks, results, strict=True) if not result.error] == []
    assert [*bench.outside.iterdir()] == [kept] and kept.read_text() == "kept"
    assert kept.stat().st_ctime_ns == before.st_ctime_ns
    assert "unsandboxed" in results[0].text


@pytest.mark.usefixtures("sandbox")
def test_the_temp_folder_is_the_sessions_own(bench):
    path = bench.bash("echo kept > $TMPDIR/a; printf $TMPDIR/a").text
    assert bench.open(resume=True).bash("cat $TMPDIR/a").text == "kept\n"
    assert bench("read", file_path=path).text == "kept\n"
    bench.agent.host.permissions.change("full-access")
    assert bench.bash("cat $TMPDIR/a").text == "kept\n"
    assert bench.open().bash(f"cat {path}").error
    (bench.root / f"temp/lowtide-{os.getuid()}").chmod(0o777)
    assert "not this user's alone" in bench.bash("true").text


@pytest.mark.usefixtures("sandbox")
def test_tmp_is_the_sessions_own_and_goes_with_it(bench):
    path = f"/tmp/lowtide-test-{os.urandom(6).hex()}"
    assert not bench.bash(f"echo kept > {path}; mkdir -p $TMPDIR/a/b; chmod 500 $TMPDIR/a").error
    assert not Path(path).exists()
    assert bench.open(resume=True).bash(f"cat {path}").text == "kept\n"
    assert not bench("edit", file_path=path, old_string="kept", new_string="edited").error
    assert bench.bash(f"cat {path}").text == "edited\n"
    first = bench.agent.session.id
    assert bench.open().bash(f"cat {path}").error
    bench.close()
    Sessions(bench.home, bench.workspace).delete(first)
    assert not [*bench.root.glob("temp/*/*")]


@pytest.mark.usefixtures("sandbox")
def test_a_home_named_by_a_link_in_tmp_shows_its_spills_alone(bench):
    (bench.home / "config.yml").write_text(PRIVATE)
    (link := Path(f"/tmp/lowtide-test-{os.urandom(6).hex()}")).symlink_to(bench.home)
    try:
        spill = Path(bench.open(home=link).bash("seq 100000").spill.path)
        assert bench.bash(f"tail -1 {link}/spill/*/{spill.name}").text == "100000\n"
        assert bench.bash(f"cat {link}/config.yml").error
        bench.close()
        assert not [*bench.root.glob("temp/*/*")]
    finally:
        link.unlink()


@pytest.mark.usefixtures("sandbox")
def test_a_file_in_the_machines_tmp_is_readable_by_name(bench):
    with tempfile.NamedTemporaryFile("w", dir="/tmp", prefix="构建 log") as file:
        print("failed", file=file, flush=True)
        assert bench.bash(f"cat '{file.name}'").text == "failed\n"
        assert bench.bash(f"echo x > '{file.name}'").error
        assert bench("read", file_path=file.name).text == "failed\n"


@pytest.mark.parametrize("setting", ["network", "unixSockets"])
@pytest.mark.usefixtures("sandbox")
def test_the_sandbox_reaches_a_socket_only_if_set_to(bench, setting, monkeypatch):
    monkeypatch.chdir(bench.workspace)
    family, address = {
        "network": (socket.AF_INET, ("127.0.0.1", 0)),
        "unixSockets": (socket.AF_UNIX, "socket"),
    }[setting]
    with socket.socket(family) as listener:
        listener.bind(address)
        listener.listen()
        connect = python(
            f"import socket; socket.socket({family:d}).connect({listener.getsockname()!r})"
        )
        assert bench.bash(connect).error
        assert not bench.open({"id": "tool-bash", "config": {setting: True}}).bash(connect).error


@pytest.mark.usefixtures("sandbox")
def test_a_command_can_still_talk_to_itself(bench):
    code = "import socket as s; s.socketpair(); a = s.create_server(('127.0.0.1', 0)); "
    assert not bench.bash(python(code + "s.create_connection(a.getsockname())")).error
    assert bench.bash(python("import socket as s; s.socketpair(type=s.SOCK_DGRAM)")).error


@pytest.mark.parametrize("home", ["home", "work/state/home"])
@pytest.mark.usefixtures("sandbox")
def test_settings_and_other_sessions_are_out_of_reach(bench, home):
    """F32: even where they lie in the workspace."""
    home = bench.root / home
    home.mkdir(parents=True, exist_ok=True)
    (home / "config.yml").write_text(PRIVATE)
    patch = bench.put("conf/patch.yml", PRIVATE)
    other = bench.open(home=home).bash("yes a private remark | head -n 30000").spill.path
    log = bench.agent.session.path
    own = bench.open(home=home, patches=[patch]).bash("seq 100000").spill.path
    (bench.workspace / "link").symlink_to(home / "config.yml")
    bench.bash("mv conf moved; mv state moved")
    for path in map(str, (home / "config.yml", patch, other, log, "link")):
        results = bench.calls(
            call("read", file_path=path),
            call("grep", pattern="remark", path=path),
            call("write", file_path=path, content="changed"),
            call("bash", command=f"cat {path}; rm -f $(realpath {path}); echo changed > {path}"),
        )
        assert not any("private remark" in result.text for result in results)
    assert patch.read_text() == (home / "config.yml").read_text() == PRIVATE
    assert bench("grep", pattern="remark", path=str(bench.root)).text == "No match."
    assert "No file" in bench("glob", pattern="*.jsonl", path=str(bench.root)).text
    assert bench.bash(f"tail -1 {own}").text == "100000\n"
    assert bench.bash(f"echo x > {own}").error and write(bench, own).error
    bench.agent.host.permissions.change("full-access")
    assert bench("read", file_path="link").text == PRIVATE


def test_a_hard_link_to_settings_is_no_way_round_the_file_tools(bench):
    (bench.home / "config.yml").write_text(PRIVATE)
    os.link(bench.home / "config.yml", bench.workspace / "hard")
    assert "Refused" in bench("read", file_path="hard").text
    assert bench("grep", pattern="remark").text == "No match."


@pytest.mark.usefixtures("sandbox")
def test_our_own_environment_is_out_of_reach(bench):
    path = f"/proc/{os.getpid()}/environ"
    assert "Refused" in bench("read", file_path="/proc/self/environ").text
    assert "Refused" in bench("grep", pattern="PATH", path=path).text
    assert "No such file" in bench.bash(f"cat {path}").text


@pytest.mark.usefixtures("sandbox")
def test_git_commits_but_its_hooks_and_config_are_guarded(bench):
    subprocess.run(["git", "init", "-q", "--template=", bench.workspace], check=True)
    config = (bench.workspace / ".git/config").read_text()
    commit = "touch a; git add a && git -c user.name=a -c user.email=a@example.com commit -qm a"
    assert not bench.bash(commit).error
    for command in ("touch .git/hooks/pre-commit", "git config core.pager x", "mv .git old"):
        assert bench.bash(command).error
    assert write(bench, ".git/hooks/pre-commit").error and write(bench, ".git/config").error
    assert (bench.workspace / ".git/config").read_text() == config


@pytest.mark.usefixtures("sandbox")
def test_git_cannot_be_pointed_at_other_settings(bench):
    subprocess.run(["git", "init", "-q", "--template=", bench.workspace], check=True)
    for name in ("modules/lib/a/config", "worktrees/b/commondir"):
        path = bench.put(f".git/{name}", "kept")
        path.with_name("HEAD").touch()
        assert bench.bash(f"echo x > {path}").error and path.read_text() == "kept"
    bench.bash("echo ../other > .git/commondir")
    assert not (bench.workspace / ".git/commondir").exists()


@pytest.mark.usefixtures("sandbox")
def test_a_link_in_git_cannot_uncover_the_home(bench):
    (bench.home / "notes").write_text(PRIVATE)
    bench.bash(f"mkdir .git; ln -s {bench.home}/notes .git/config; ln -s {bench.home} .git/hooks")
    assert "private" not in bench.bash("cat .git/config .git/hooks/notes").text


@pytest.mark.usefixtures("sandbox")
def test_leaving_the_sandbox_needs_the_user(bench):
    command = "touch ../outside/a"
    assert "--permission-mode full-access" in bench.bash(command, unsandboxed=True).text
    assert not [*bench.outside.iterdir()]
    assert not bench.open(answer="session").bash(command, unsandboxed=True).error
    assert [approval.action for approval in bench.asked] == [command]
    assert bench.bash("touch ../outside/b").error


def test_with_no_working_sandbox_bash_asks(bench, monkeypatch):
    (broken := bench.outside / "bwrap").write_text("#!/bin/sh\necho no namespaces; exit 1\n")
    broken.chmod(0o755)
    monkeypatch.setenv("PATH", f"{bench.outside}:{os.environ['PATH']}")
    monkeypatch.setattr(trial, "APPARMOR_SWITCH", switch := bench.outside / "switch")
    text = bench.bash("touch a").text
    assert "no namespaces" in text and "Allow bubblewrap user namespaces" in text
    switch.write_text("1\n")
    assert "apparmor_parser" in bench.bash("touch a").text
    assert not (bench.workspace / "a").exists()
    result = bench.open(answer="once").bash("touch a")
    assert not result.error and len(bench.asked) == 1 and "ran with no sandbox" in result.text


@pytest.mark.usefixtures("sandbox")
def test_doctor_says_whether_the_sandbox_works(monkeypatch, tmp_path):
    def doctor():
        return CliRunner().invoke(doctor_command.command, ["--lang", "en"]).output

    for name in ("HOME", "LOWTIDE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    assert doctor().endswith("The sandbox works (bwrap).\n")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert doctor().endswith("bwrap is not installed.\nInstall bubblewrap.\n")


@pytest.mark.usefixtures("sandbox")
def test_a_hint_names_the_cause(bench):
    causes = {
        "npm error code EROFS": "`writable`",
        "ssh: Could not resolve hostname a.test": "$HTTPS_PROXY",
        "dial unix /run/docker.sock: operation not permitted": "Unix socket",
        "error: gpg failed to sign the data": "signing keys",
        "npm error code E401": "`readable`",
    }
    for said, remedy in causes.items():
        text = bench.bash(f"echo '{said}'; exit 1").text
        assert [each for each in causes.values() if each in text] == [remedy]
    assert bench.bash("echo 1 failed; exit 1").text == "1 failed\n[exit status 1]"


@pytest.mark.usefixtures("sandbox")
def test_a_bwrap_in_the_workspace_is_not_trusted(bench, monkeypatch):
    bench.put("bin/bwrap", "#!/bin/sh\necho planted\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{bench.workspace}/bin:{os.environ['PATH']}")
    assert bench.bash("echo real").text == "real\n"


def test_the_macos_profile_states_inner_zones_after_outer_ones(bench):
    zones = sorted(Access(bench.open().agent.host).zones.items())
    profile = seatbelt.profile(zones, network=False, unix_sockets=False)
    hidden = profile.index(f'(deny file-read* (subpath "{bench.home}"))')
    spills = profile.index(f'(allow file-read* (subpath "{bench.agent.session.spills.folder}"))')
    assert hidden < spills and "(allow network* " not in profile and "(remote ip)" not in profile
    assert all(need in profile for need in ("trustd", "/dev/ptmx", '(remote ip "localhost:*")'))


@pytest.mark.parametrize(
    "command",
    [
        "rm conf/patch.yml; echo '[]' > conf/patch.yml",
        "rm conf; mkdir conf; echo '[]' > conf/patch.yml",
        "mv deep moved; mkdir -p deep/er; ln -sf /dev/null deep/er/patch.yml",
    ],
)
@pytest.mark.usefixtures("sandbox")
def test_links_to_a_settings_file_outlast_a_command(bench, command):
    (real := bench.outside / "patch.yml").write_text(PRIVATE)
    (bench.workspace / "deep/er").mkdir(parents=True)
    (bench.workspace / "deep/er/patch.yml").symlink_to(real)
    (bench.workspace / "conf").symlink_to("deep/er")
    patch = bench.workspace / "conf/patch.yml"
    assert "put it back" in bench.open(patches=[patch]).bash(command).text
    assert patch.resolve() == real
