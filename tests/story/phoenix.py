"""The body of scripts/otlp-phoenix, which installs Phoenix in the folder that it names."""

import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from harn.runs.scripted import ScriptedModel
from tests.story.scene import PROMPT, play
from tests.support.sandbox import Sandbox, until

# `phoenix serve`, less its gRPC port, which listens on every interface whatever PHOENIX_HOST says.
SERVE = """
import asyncio
from phoenix.server.grpc_server import GrpcServer
from phoenix.server.main import main
GrpcServer.__aenter__ = lambda self: asyncio.sleep(0)
main()
"""
OFFLINE = {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
}


def main(work):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with ScriptedModel() as model, Sandbox(work, model) as box, httpx.Client(trust_env=False) as http:
        env = OFFLINE | {"PHOENIX_PORT": str(port), "PHOENIX_WORKING_DIR": str(work / "data")}
        with (log := work / "phoenix.log").open("w") as file:
            argv = (work / "phoenix/bin/python", "-c", SERVE, "serve")
            phoenix = box.start(*argv, cwd=work, env=env, stdout=file, stderr=subprocess.STDOUT)

        def listed():
            assert phoenix.poll() is None, log.read_text()
            with suppress(httpx.TransportError):
                return http.get(f"{url}/v1/projects/default/spans").json().get("data", [])

        play(box)
        until(lambda: listed() is not None, 300)
        ports = [c.laddr for c in psutil.Process(phoenix.pid).net_connections() if c.status == "LISTEN"]
        assert ports == [("127.0.0.1", port)], ports

        export = ("export", "--format", "otlp", "--endpoint", url, "--content")
        said = box.harn(*export).stdout
        print(said, box.harn(*export).stdout, sep="", end="")
        sent = int(said.split()[2])
        until(lambda: len(listed()) == sent, 60)
        spans = sorted(listed(), key=lambda span: span["start_time"])
        draw(spans)
        check(spans, box.rows("show")[0])
        print(f"✓ Phoenix lists all {sent} spans in one trace, with the ledger's calls, tokens and cost")


def draw(spans, parent=None, depth=0):
    for span in spans:
        if span["parent_id"] == parent:
            print(f"{'  ' * depth + span['name']:40} {span['span_kind']:8} {span['status_code']}")
            draw(spans, span["context"]["span_id"], depth + 1)


def check(spans, story):
    def total(name):
        return sum(span["attributes"].get(name, 0) for span in spans)

    ids = {span["context"]["span_id"] for span in spans}
    (root,) = (span for span in spans if span["parent_id"] not in ids)
    assert len({span["context"]["trace_id"] for span in spans}) == 1
    assert PROMPT in str(root["attributes"])
    assert sum(span["name"].startswith("execute_tool") for span in spans) == story["calls"]
    assert total("gen_ai.usage.input_tokens") == story["tokens"]["input"]
    assert round(total("harn.cost_usd"), 10) == story["cost_usd"]


if __name__ == "__main__":
    main(Path(sys.argv[1]))
