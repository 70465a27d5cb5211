"""Options and output that several commands share."""

import sys
from collections.abc import Iterable
from typing import Any

import click
from msgspec.json import encode

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else.")


def _adapter(ctx: click.Context, param: click.Parameter, adapter_id: str | None) -> Any:
    from harn.adapters.registry import DEFAULT, get_adapter

    return get_adapter(DEFAULT if adapter_id is None else adapter_id)


adapter_option = click.option(
    "--adapter", metavar="ID", callback=_adapter, help="The coding agent. See: harn adapter list"
)


def print_json(rows: Iterable[Any]) -> None:
    """One JSON value a line."""
    for row in rows:
        sys.stdout.buffer.write(encode(row) + b"\n")
    sys.stdout.buffer.flush()
