"""The host's own view of things, reached without any of harn's code, to check harn against."""

import json
import re
import sqlite3
from contextlib import closing, contextmanager

import httpx

from harn.runs.scripted import call, text_of
from tests.support.sandbox import V1


def shell(box, command, **more):
    return call("bash" if box.version == V1 else "shell", command=command, **more)


def on_file(box, tool, path, **more):
    return call(tool, **{"filePath" if box.version == V1 else "path": path}, **more)


def write(box, path, content="x"):
    return on_file(box, "write", path, content=content)


def subagent(box, prompt, **more):
    if box.version == V1:
        return call("task", description="Help", prompt=prompt, subagent_type="general")
    return call("subagent", description="Help", prompt=prompt, agent="general", **more)


def said(request, *roles):
    """The text that one request showed the model in these roles."""
    return "\n".join(text_of(message) for message in request["messages"] if message["role"] in roles)


def host_record(box):
    """The (session, call) pairs and the total cost in the host's database."""
    with closing(sqlite3.connect(box.home / ".local/share/opencode/opencode.db")) as db:
        if box.version == V1:
            parts = [(s, json.loads(data)) for s, data in db.execute("SELECT session_id, data FROM part")]
            calls = [(session, part["callID"]) for session, part in parts if part["type"] == "tool"]
            return sorted(calls), db.execute("SELECT total(cost) FROM session").fetchone()[0]
        steps = db.execute("SELECT session_id, data FROM session_message WHERE type = 'assistant'").fetchall()
        calls = [
            (s, part["id"])
            for s, data in steps
            for part in json.loads(data)["content"]
            if part["type"] == "tool"
        ]
        return sorted(calls), db.execute("SELECT total(cost) FROM session_v2").fetchone()[0]


class Api:
    def __init__(self, client, process, root):
        self.client, self.process, self.root = client, process, root

    def post(self, path, **body):
        response = self.client.post(f"/api/{path}", json=body)
        assert response.is_success, response.text
        return response.json().get("data") if response.content else None

    def get(self, path):
        return self.client.get(f"/api/{path}").raise_for_status().json()["data"]

    def session(self, directory=None, **options):
        return self.post(
            "session", title="Test", location={"directory": str(directory or self.root)}, **options
        )["id"]

    def send(self, session, text):
        self.post(f"session/{session}/prompt", text=text)

    def wait(self, session):
        self.post(f"experimental/session/{session}/wait")

    def turn(self, session, text):
        self.send(session, text)
        self.wait(session)


@contextmanager
def server(box, **env):
    """A V2 server that stays up between turns, started from HOME as a desktop app starts one."""
    env = {"OPENCODE_PASSWORD": "test", "HARN_LONG_LIVED": "1", **env}
    process = box.start(box.binary, "serve", "--stdio", "--port", "0", cwd=box.home, env=env)
    url = json.loads(process.stdout.readline())["url"]
    with httpx.Client(base_url=url, auth=("opencode", "test"), timeout=90, trust_env=False) as client:
        yield Api(client, process, box.root)
    process.communicate(timeout=30)


@contextmanager
def v1_session(box):
    """A session on a V1 server, as a function that posts to it."""
    process = box.start(box.binary, "serve", "--hostname", "127.0.0.1", "--port", "0")
    url = next(filter(None, (re.search(r"http://\S+", line) for line in process.stdout)))[0]
    with httpx.Client(base_url=url, timeout=90, trust_env=False) as client:
        session = client.post("/session", json={"title": "Test"}).json()["id"]
        yield (
            lambda path, **body: (
                client.post(f"/session/{session}/{path}", json=body).raise_for_status().json()
            )
        )
