"""The `agent-hook` entry point. It uses argparse: importing click would slow every session's start."""

import argparse
import gc
import os
import sys

from harn import __version__
from harn.core.errors import HarnError


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="agent-hook", description="Guard and record a coding agent's hooks."
    )
    parser.add_argument("hook", help="a hook's name, to read one payload; or serve, to read frames until EOF")
    parser.add_argument("--adapter", required=True, metavar="ID", help="the coding agent")
    parser.add_argument("--version", action="version", version=f"agent-hook, version {__version__}")
    options = parser.parse_args()
    try:
        sys.exit(_run(options.hook, options.adapter))
    except HarnError as error:
        print(f"agent-hook: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)


def _run(hook: str, adapter_id: str) -> int:
    gc.disable()  # Importing makes many objects and no garbage.
    from msgspec.json import encode

    from harn.adapters.registry import get_adapter
    from harn.hook.protocol import MAX_FRAME_BYTES, read_payload
    from harn.hook.serve import Server

    # The plugin keeps these from the interpreter. It has started, and check commands may need them.
    for name in [name for name in os.environ if name.startswith("HARN_HELD_")]:
        os.environ[name.removeprefix("HARN_HELD_")] = os.environ.pop(name)
    gc.freeze()
    gc.enable()
    adapter = get_adapter(adapter_id)
    server = Server(adapter)
    if hook == "serve":
        return 0 if server.serve() else 1
    job = read_payload(adapter, hook, sys.stdin.buffer.read(MAX_FRAME_BYTES + 1))
    server.handle([job])
    print(encode(job.reply).decode(), flush=True)
    if job.reply.error:
        print(f"agent-hook: {job.reply.error}", file=sys.stderr)
    server.finish()
    return 0  # Hosts read a failed hook's reply as no reply, which would let a denied call through.
