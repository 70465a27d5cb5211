"""An MCP server on stdio, whose tools work on the files of its folder."""

import json
import sys
from pathlib import Path

TOOLS = {
    "read_file": lambda path: Path(path).read_text(),
    "write_file": lambda path, content: str(Path(path).write_text(content)),
}


def result(method, params):
    if method == "initialize":
        about = {"name": "files", "version": "1"}
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": about,
        }
    if method == "tools/list":
        schema = {"type": "object", "properties": {name: {"type": "string"} for name in ("path", "content")}}
        return {"tools": [{"name": name, "description": name, "inputSchema": schema} for name in TOOLS]}
    if method != "tools/call":
        return {}
    try:
        return {"content": [{"type": "text", "text": TOOLS[params["name"]](**params["arguments"])}]}
    except OSError as error:
        return {"content": [{"type": "text", "text": error.strerror}], "isError": True}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            answer = result(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": answer}), flush=True)
