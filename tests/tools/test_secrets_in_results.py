"""The user's secrets stay from the model. All are made up, in a home that the test makes."""

import json
from pathlib import Path

import pytest
from scripted import call

from lowtide.tools import masking

TOKEN = "ghp_" + "m4deUp" * 6
PASSWORD = "t1de-P00l/9+x"
DOTENV = f"""# the shop\r
PORT=3000\r
export DB_PASSWORD="{PASSWORD}"  # not in git\r
ADMIN_PASSWORD=postgres\r
DATABASE_URL=postgres://shop:url-s3cret-9@localhost/shop\r
CACHE_URL=redis://:hunter2@localhost\r
# OLD_STRIPE=sk_live_51Habc123def456ghi789jkl\r
SIGNING_KEY="-----BEGIN PRIVATE KEY-----\r
MIIEvQIBADANBgkqhkiG9w0BAQEFAASC\r
-----END PRIVATE KEY-----"\r
"""
VALUES = [PASSWORD, "PASSWORD=postgres", "url-s3cret-9", "hunter2", "51Habc123", "MIIEvQIBADAN"]


def permissions(**config):
    return {"id": "permissions", "config": config}


def told(bench):
    """All that the model was sent, and all that was stored."""
    stored = [bench.agent.session.path, *bench.home.glob("spill/*/*")]
    return bench.server.steps[-1].text + "".join(path.read_text() for path in stored)


@pytest.fixture
def user(bench):
    home = bench.root / "user"
    for name in (".ssh/id_ed25519", ".aws/credentials", ".netrc", ".config/gh/hosts.yml", ".fly/a"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("made-up credential\n")
    (home / "notes").write_text("a plain note\n")
    return home


@pytest.mark.parametrize("mode", ["workspace-write", "full-access"])
@pytest.mark.usefixtures("sandbox")
def test_secret_variables_stay_out_of_commands(bench, monkeypatch, mode):
    secret = ["AWS_SECRET_ACCESS_KEY", "GITHUB_TOKEN", "PGPASSWORD", "MYSQL_PWD", "TOKEN_FOR_CI"]
    plain = {"TOKENIZERS_PARALLELISM": "false", "PASSWORD_FILE": "/a", "SHA": "0123abcd" * 5}
    secret += ["SSHPASS", "DB_PW", "CI_JOB_JWT", "VOLC_SECRETKEY", "OSS_SK", "SLACK_WEBHOOK_URL"]
    secret += ["BW_SESSION", "DOCKER_AUTH_CONFIG", "WALLET_MNEMONIC"]
    plain |= {"DESKTOP_SESSION": "x11", "SALT_MASTER": "a", "LS_COLORS": "*.key=00;90:*.pw=1"}
    shaped = {"ANY": TOKEN, "PIP_INDEX_URL": "https://me:s3cret-pw-1@index.test/simple"}
    shaped |= {"SQL": "Server=db;Password=m4de-up;", "ID": "eyJtYWRlIjoxfQ.eyJ1cCI6Mn0.c2ln"}
    for name, value in (dict.fromkeys(secret, "made-up-value-1") | plain | shaped).items():
        monkeypatch.setenv(name, value)
    bench.open(permission_mode=mode).bash("env > seen")
    seen = dict(line.partition("=")[::2] for line in (bench.workspace / "seen").read_text().split())
    assert not seen.keys() & {*secret, "ANY", "SQL", "ID"} and plain.items() <= seen.items()
    assert seen["PIP_INDEX_URL"] == "https://index.test/simple"
    assert "passEnv" in bench.bash("echo $GITHUB_TOKEN").text


@pytest.mark.usefixtures("sandbox")
def test_a_passed_variable_is_used_but_not_shown(bench, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    text = bench.open(permissions(passEnv=["GITHUB_*"])).bash("printenv GITHUB_TOKEN | tee a").text
    assert text == "[redacted $GITHUB_TOKEN]\n"
    assert (bench.workspace / "a").read_text() == f"{TOKEN}\n"


@pytest.mark.usefixtures("sandbox")
def test_credential_files_are_hidden_from_every_tool(bench, user):
    (bench.workspace / "link").symlink_to(user / ".ssh")
    results = bench.calls(
        call("read", file_path="~/.ssh/id_ed25519"),
        call("read", file_path="link/id_ed25519"),
        call("edit", file_path="~/.netrc", old_string="made", new_string="x"),
        call("grep", pattern="made", path="~"),
        call("grep", pattern="made", path="~/.aws"),
        call("bash", command="cat ~/notes ~/.netrc ~/.aws/* ~/.config/gh/* ~/.ssh/id_ed25519"),
        call("read", file_path="~/.fly/a"),
    )
    assert "made-up credential" not in told(bench)
    assert "a plain note" in results[-2].text and f"hides {user}/.ssh" in results[-2].text


@pytest.mark.usefixtures("sandbox")
def test_the_user_can_open_a_credential_file(bench, user):
    bench.open(answer="once")
    assert bench("read", file_path="~/.netrc").text == "made-up credential\n"
    assert "made-up" in bench("grep", pattern="made", path="~/.aws").text
    assert [approval.cause for approval in bench.asked] == ["credentials"] * 2
    bench.open(permissions(readable=["~/.aws", "~/.ssh/id_ed25519"]))
    assert bench.bash("cat ~/.aws/* ~/.ssh/*; cat ~/.netrc").text.count("made-up") == 2


@pytest.mark.usefixtures("sandbox")
def test_npm_keeps_its_registry_and_loses_its_token(bench, user):
    (user / ".npmrc").write_text("registry=https://npm.test/\n//npm.test/:_authToken=abc\n")
    assert bench.bash("cat ~/.npmrc").text == "registry=https://npm.test/\n"


@pytest.mark.parametrize("name", [".env", "apps/web/.env.local"])
@pytest.mark.usefixtures("sandbox")
def test_values_of_env_files_are_masked_while_programs_use_them(bench, name):
    path = bench.put(name, f"\ufeff{DOTENV}")
    results = bench.calls(
        call("bash", command="grep -rh . . > $TMPDIR/a; seq 30000; cat $TMPDIR/a; seq 30000"),
        call("read", file_path=name),
        call("grep", pattern="."),
        call("bash", command=f". <(grep DB_P {name}); printf %s $DB_PASSWORD | tee used"),
    )
    assert [value for value in VALUES if value in told(bench)] == []
    assert 'PORT=3000\nexport DB_PASSWORD="[redacted $DB_PASSWORD]"' in results[1].text
    assert "postgres://shop:[redacted $DATABASE_URL]@localhost/shop" in results[1].text
    assert (bench.workspace / "used").read_text() == PASSWORD
    assert path.read_bytes() == f"\ufeff{DOTENV}".encode()


def test_short_password_is_masked_as_programs_print_it(bench):
    bench.open(permission_mode="full-access").put(".env", "DB_PASS=hunter2\nADMIN_PASS=marlin\n")
    dumps = ["ADMIN_PASS: marlin", '{"ADMIN_PASS": "marlin"}', "{'ADMIN_PASS': 'marlin'}"]
    bench.put("printed", "\n".join(["login with hunter2 failed", *dumps, "a marlin is a fish"]))
    text = bench.bash("cat printed").text
    assert "hunter2" not in text and text.count("marlin") == 1


def test_window_of_a_long_line_cuts_no_secret(bench):
    secret = "".join(f"m4de{n}" for n in range(100))
    bench.put(".env", f"SERVICE_TOKEN={secret}\n")
    bench.put("bundle.js", f"{'x' * 500};key='{secret}';call();{'y' * 500}")
    text = bench("grep", pattern="SERVICE|call").text
    assert "m4de" not in text and text.count("[redacted $SERVICE_TOKEN]") == 2


def test_no_edit_write_or_command_puts_a_mask_in_a_file(bench):
    path = bench.open(permission_mode="full-access").put(".env", DOTENV)
    shown = bench("read", file_path=".env").text
    assert PASSWORD not in shown
    assert not bench("write", file_path=".env", content=f"{shown}DEBUG=1\n").error
    line = 'DB_PASSWORD="[redacted $DB_PASSWORD]"'
    assert not bench("edit", file_path=".env", old_string=line, new_string=f"MAIN_{line}").error
    assert path.read_bytes().decode() == DOTENV.replace("DB_P", "MAIN_DB_P") + "DEBUG=1\r\n"
    assert bench("write", file_path="copy", content=shown).error
    assert bench.bash(f"echo '{line}' > copy").error
    assert not (bench.workspace / "copy").exists() and PASSWORD not in told(bench)


def test_a_secret_is_masked_from_the_command_that_makes_it(bench):
    bench.open(permission_mode="full-access")
    text = bench.bash("mkdir a; cd a; echo JWT_SECRET=x$RANDOM$RANDOM-0123 | tee .env").text
    assert text == "JWT_SECRET=[redacted $JWT_SECRET]\n"


@pytest.mark.parametrize("command", ["grep -r DB_P .", "cd a/b; cat .env"])
def test_a_file_deep_in_a_large_workspace_is_found_when_it_is_met(bench, monkeypatch, command):
    monkeypatch.setattr(masking, "_QUICK_SEARCH", 1)
    bench.open(permission_mode="full-access").put("a/b/.env", DOTENV)
    assert "[redacted $DB_PASSWORD]" in bench.bash(command).text


def test_secrets_in_the_users_settings_files_are_masked(bench, user):
    (user / ".bashrc").write_text(f'key=$1\ntoken=a\nexport GH="{TOKEN}"\n')
    text = bench("read", file_path="~/.bashrc").text
    assert text == 'key=$1\ntoken=a\nexport GH="[redacted $GH]"\n'


def test_the_users_own_command_is_masked_too(bench):
    bench.open().put(".env", DOTENV)
    assert PASSWORD not in bench.run(bench.agent.shell("cat .env", typed=True)).text


def test_words_of_the_source_are_not_taken_for_secrets(bench):
    bench.put(".env.example", "SECRET_KEY=change-me-in-production\n")
    bench.put(".env", "SECRET_KEY=change-me-in-production\nDB_PASS=shop_dev\nUSE_AUTH=true\n")
    source = "import shop_dev  # USE_AUTH=true\nKEY = 'change-me-in-production'\n"
    bench.put("a.py", source)
    assert bench("read", file_path="a.py").text == source
    made = "API_TOKEN=test-token-12345\n"
    bench("write", file_path=".env.test", content=made)
    assert not bench("write", file_path="b.py", content=json.dumps(made)).error
    assert "test-token-12345" in Path(bench.workspace, "b.py").read_text()
