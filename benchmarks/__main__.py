"""Time lowtide against a scripted model on loopback, and print the figures as Markdown."""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.harness import Bench, Failed

NAMES = (
    "run",
    "output",
    "sandbox",
    "terminal",
    "web",
    "acp",
    "api",
    "embedded",
    "gateway",
    "insight",
    "long",
    "history",
    "crowd",
    "kill",
    "undo",
)
_WARM = """
import contextlib, importlib, pkgutil, lowtide
for module in pkgutil.walk_packages(lowtide.__path__, "lowtide."):
    with contextlib.suppress(ImportError):
        importlib.import_module(module.name)
"""


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(NAMES)}")
    parser.add_argument("--quick", action="store_true", help="small inputs and single runs")
    parser.add_argument("--dsh", metavar="PATH", help="DSH's `dsh` command, or its folder")
    given = parser.parse_args()
    if unknown := [name for name in given.names if name not in NAMES]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(NAMES)}")
    dsh = given.dsh and (shutil.which(given.dsh) or shutil.which("dsh", path=given.dsh))
    bench, failures, started = Bench(given.quick, dsh and str(Path(dsh).absolute())), 0, time.time()
    print(_preamble(bench, given.dsh), flush=True)
    with tempfile.TemporaryDirectory(prefix="bench-") as bytecode:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = bytecode
        subprocess.run([sys.executable, "-c", _WARM], check=True)
        for name in given.names or NAMES:
            began = time.time()
            try:
                for table in import_module(f"benchmarks.{name}").measure(bench):
                    print(table, flush=True)
            except Failed as failure:
                failures += 1
                print(f"**`{name}` failed:** {failure}\n", flush=True)
            print(f"[{name}: {time.time() - began:.0f} s]", file=sys.stderr)
    print(f"The suite took {time.time() - started:.0f} s.")
    return bool(failures)


def _preamble(bench: Bench, wanted: str | None) -> str:
    beside, memory = "DSH runs with its telemetry off.", psutil.virtual_memory().total / 2**30
    if not bench.dsh:
        beside = (
            f"DSH is skipped: {f'{wanted} has no `dsh`' if wanted else 'no `--dsh` was given'}."
        )
    return (
        f"# lowtide {version('lowtide')}{', quick run' * bench.quick}\n\n"
        f"- {_processor()}, {os.cpu_count()} cores, {memory:.0f} GiB;"
        f" {platform.system()} {platform.release()}; Python {platform.python_version()};"
        f" load {os.getloadavg()[0]:.1f} at the start.\n"
        "- Bytecode is cached, as in a normal install: commands get a warmed"
        " `PYTHONPYCACHEPREFIX`, and no `PYTHONDONTWRITEBYTECODE`.\n"
        "- The model is scripted and answers at once. Inputs are generated from fixed seeds.\n"
        "- CPU and peak resident memory cover the whole process tree. Short cases are medians.\n"
        f"- {beside}\n"
    )


def _processor() -> str:
    with suppress(OSError, IndexError):
        return Path("/proc/cpuinfo").read_text().split("model name\t: ")[1].partition("\n")[0]
    return platform.processor() or platform.machine()


if __name__ == "__main__":
    sys.exit(main())
