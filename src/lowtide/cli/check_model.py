"""`lowtide check-model`: what works on a model's route, for a few cents."""

import shutil
import sys
from pathlib import Path

import click
from msgspec import to_builtins

from lowtide.agent.checking import trial_host
from lowtide.cli.options import json_option, settings_options
from lowtide.cli.output import show, show_json
from lowtide.cli.running import until_signalled
from lowtide.config.model import Model, Source
from lowtide.config.secrets import masked
from lowtide.config.settings import Settings
from lowtide.core import figures
from lowtide.core.layout import wrap
from lowtide.models.lookup import looked_up
from lowtide.models.probe import Check, Probe

_SOURCES: dict[Source | None, str] = {
    "settings": "from the settings",
    "catalog": "from lowtide's catalog",
    "server": "from the server",
    "library": "from the genai-prices list",
}


@click.command()
@settings_options
@json_option
def command(profile: str | None, patches: list[str], model: str | None, as_json: bool) -> None:
    """Try a model's route: streaming, tools, reasoning, usage and the cache.

    It sends five requests of up to 6,000 tokens, and exits with 1 if a check fails.
    """
    settings = Settings(profile, patches)
    checks = until_signalled(_check(settings, settings.model(model), as_json), on_interrupt=True)
    sys.exit(1 if any(check.verdict == "failed" for check in checks) else 0)


async def _check(settings: Settings, model: Model, as_json: bool) -> list[Check]:
    checks: list[Check] = []

    def report(check: Check) -> None:
        if not as_json:
            _show(check, repeated=any(check.remedy == earlier.remedy for earlier in checks))
        checks.append(check)

    url = masked(model.base_url, settings.secrets)
    async with trial_host(settings, model, Path.cwd()) as (host, _):
        provider = host.providers[model.provider](model)
        try:
            if not as_json:
                show(f"{model.name} at {url} ({model.provider})\n")
            model = await looked_up(model, provider, settings.home)
            for check in _figures(model):
                report(check)
            probe = Probe(model, provider)
            async for check in probe.checks():
                report(check)
        finally:
            await provider.aclose()
    if as_json:
        route = {"model": model.id, "provider": model.provider, "baseURL": url}
        show_json(route | {"checks": to_builtins(checks), "cost": probe.cost})
    else:
        cost = "an unknown amount" if probe.cost is None else figures.usd(probe.cost)
        show(f"\nThe {len(probe.usages)} requests cost {cost}.")
    return checks


def _figures(model: Model) -> list[Check]:
    config = model.config
    window = f"{config.context_window:,} tokens, {_SOURCES[model.sized_by]}"
    checks = [Check("window", "ok", window)]
    if prices := config.prices:
        found = (
            f"${prices.miss:g} a million tokens in, ${prices.hit:g} if cached, "
            f"${prices.output:g} out, {_SOURCES[model.priced_by]}"
        )
        checks.append(Check("prices", "ok", found))
    else:
        remedy = "If the model costs money, set `prices`: the planner folds by them."
        checks.append(Check("prices", "skipped", "none are known", remedy))
    if ttl := config.cache_ttl_seconds:
        checks.append(Check("lifetime", "ok", f"an idle cache is taken to last {ttl / 60:g} min"))
    else:
        remedy = "If it expires, set cacheTtlSeconds, and it is renewed through pauses."
        checks.append(Check("lifetime", "skipped", "that of an idle cache is not known", remedy))
    return checks


def _show(check: Check, *, repeated: bool) -> None:
    width = shutil.get_terminal_size().columns
    label = f"{check.verdict:<8}{check.name:<11}"
    lines = wrap(check.found, width, label)
    if check.remedy and not repeated:
        lines += wrap(check.remedy, width, " " * len(label))
    show("\n".join(lines))
