"""`harn adapter`."""

import sys
from typing import Any

import click
from msgspec.structs import asdict

from harn.adapters.profile import Profile
from harn.adapters.registry import ADAPTERS, DEFAULT, get_adapter
from harn.cli.options import json_option, print_json
from harn.views.terminal import dim, mark, table


@click.group()
def command() -> None:
    """List, describe and test the supported coding agents. All of it works offline."""


@command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the adapters."""
    profiles = [adapter.profile for adapter in ADAPTERS.values()]
    if as_json:
        print_json(map(_public, profiles))
        return
    rows = [(p.id, p.name, ", ".join(p.capabilities), p.install_hint) for p in profiles]
    table(("id", "name", "versions", "install"), rows)


@command.command()
@click.argument("adapter_id", metavar="[ID]", default=DEFAULT)
@json_option
def show(adapter_id: str, as_json: bool) -> None:
    """Show an adapter's profile, and what each version of its agent lets harn do."""
    profile = get_adapter(adapter_id).profile
    if as_json:
        print_json([_public(profile)])
        return
    from harn.wiring.capabilities import CAPABILITIES

    facts = {
        "binary": profile.binary,
        "install": profile.install_hint,
        "log in": profile.login_hint,
        "API keys": ", ".join(profile.api_key_variables),
        "models": f"{profile.model_family}, as {profile.model_syntax}",
        "digest": profile.digest,
    }
    click.secho(f"{profile.name} ({profile.id})", bold=True)
    click.echo("".join(f"  {dim(name.ljust(9))} {fact}\n" for name, fact in facts.items()))
    columns = list(profile.capabilities.values())
    rows = [(name, *(column[name] for column in columns), CAPABILITIES[name].meaning) for name in columns[0]]
    table(("capability", *profile.capabilities, ""), rows)
    click.echo(dim("\nnative: the agent provides it. emulated: harn builds it from what the agent provides."))
    click.echo(dim("not evidenced: it was never tried, and may work."))


@command.command()
@click.argument("adapter_id", metavar="[ID]", required=False)
@json_option
def bench(adapter_id: str | None, as_json: bool) -> None:
    """Replay recorded output of the real agent through harn, and check each claimed capability.

    Exits 1 if one does not hold.
    """
    from harn.wiring import capabilities

    failed = False
    for adapter in ADAPTERS.values() if adapter_id is None else [get_adapter(adapter_id)]:
        for generation in adapter.profile.capabilities:
            results = capabilities.bench(adapter, generation)
            failed |= any(row.result == "fails" for row in results)
            if as_json:
                print_json(results)
                continue
            click.secho(
                f"{adapter.profile.name} {generation}, as recorded from {results[0].host_version}", bold=True
            )
            for row in (row for row in results if row.result in ("holds", "fails")):
                sign = mark("succeeded" if row.result == "holds" else "failed")
                click.echo(
                    f"  {sign} {row.capability:<15} {dim(capabilities.CAPABILITIES[row.capability].meaning)}"
                )
            for label, result in (
                ("Not checked, as only a live host can show", "needs a live host"),
                ("Not claimed", "not claimed"),
            ):
                if names := ", ".join(row.capability for row in results if row.result == result):
                    click.echo(click.wrap_text(f"{label}: {names}", 100, "  ", "    "))
            click.echo()
    if failed:
        click.echo(
            "A claimed capability does not hold. Install harn again; if it stays, report it.", err=True
        )
        sys.exit(1)


def _public(profile: Profile) -> dict[str, Any]:
    return asdict(profile) | {"capability_digest": profile.digest}
