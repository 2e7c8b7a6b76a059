"""Coverage-guided fuzzing of what the guards parse: command lines, hosts and `.env` files.

    uv pip install atheris
    python fuzz/guards.py -max_total_time=180

Any other libFuzzer flag works too. The run ends at the first exception or broken promise.
"""

import re
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["lowtide"], enable_loader_override=False):
    from lowtide.core.addresses import HostPattern, host_name
    from lowtide.core.encoding import UTF8, decode
    from lowtide.core.redactor import Redactor
    from lowtide.plugins.prefixes import is_covered, prefixes_for
    from lowtide.tools import env_files
    from lowtide.tools.sandbox.proxy import target_of
    from lowtide.tools.sandbox.user_proxy import UserProxy

SEEDS = [
    "git push origin 'a b' 2>&1 && npm run \"x\" >/dev/null | wc -l; rm -r a~",
    "http://me:pw@[::1]:80/a?b#c",
    "*.例子.test:8443",
    "10.0.0.0/8",
    "export A_TOKEN=\"t0ken-value\\n\" # a\r\nURL=pg://a:b@c\n#KEY: 'x\ny'\n//r/:_auth=0123456789",
]


def command_line(text):
    if prefixes := prefixes_for(text):
        assert is_covered(text, prefixes), "what is saved for a line covers it"
        assert not is_covered(f"{text}\n{'z' * (len(text) + 1)}", prefixes)


def host(data, text):
    with suppress(ValueError):
        HostPattern.parse(text).has_name("a.test", 80)
    for method in (b"CONNECT", b"GET"):
        try:
            name = target_of(method, data).name
        except ValueError:
            continue
        assert re.fullmatch(r"[a-z0-9_.:-]+", name) and host_name(name) == name
    with suppress(OSError):
        UserProxy.chosen({"all_proxy": text, "no_proxy": text}, scheme="http", name="a", port=80)


def env_file(text):
    redactor = Redactor()
    secrets = list(env_files.secrets_of(text))
    for secret in secrets:
        assert secret.value and secret.value in text
        redactor.add(secret.name, secret.value, after=secret.after)
    if "[" not in text and not any(
        secret.value in "[redacted $" + secret.name for secret in secrets
    ):
        assert redactor.restore(redactor.text(text), held=text) == text, "a rewrite loses nothing"


def attempt(data):
    text = decode(data, UTF8)
    command_line(text)
    host(data, text)
    env_file(text)


if __name__ == "__main__":
    corpus = Path(tempfile.mkdtemp(prefix="lowtide-fuzz-"))
    for number, seed in enumerate(SEEDS):
        (corpus / str(number)).write_text(seed)
    flags = ["-timeout=10", f"-artifact_prefix={corpus}/", *sys.argv[1:]]
    atheris.Setup([sys.argv[0], *flags, str(corpus)], attempt)
    atheris.Fuzz()
