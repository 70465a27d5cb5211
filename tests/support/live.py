"""Helpers for the tests of live sessions and loops."""

import json
import re
import socket
from contextlib import contextmanager

from harn.runs.scripted import call
from tests.support.host import server, shell
from tests.support.sandbox import CHECKOUT, until

PASSWORD = "pw-7c1e90b4"


@contextmanager
def foreign_server(box):
    """A server that harn did not start: its URL, and its process."""
    with server(box, OPENCODE_PASSWORD=PASSWORD) as api:
        yield str(api.client.base_url), api.process


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


def start_service(box):
    """On a port of its own, because the default one may be the developer's."""
    box.run(box.binary, "service", "set", "port", free_port())
    box.run(box.binary, "service", "start")
    return json.loads((box.home / ".local/state/opencode/service.json").read_text())


class Gate:
    """A shell call that lasts until the test lets it end."""

    def __init__(self, box, name):
        self._reached, self._open = box.home / f"{name}.reached", box.home / f"{name}.open"
        self.call = shell(box, f"echo > {self._reached}; until [ -e {self._open} ]; do sleep 0.02; done")

    def reached(self):
        until(self._reached.exists)

    def open(self):
        self._open.touch()


def ask(*questions):
    """Each question is its text, its options, and whether several may be chosen."""
    return call(
        "question",
        questions=[
            {
                "question": text,
                "header": "Choice",
                "options": [{"label": option, "description": option} for option in options],
                "multiple": multiple,
            }
            for text, options, multiple in questions
        ],
    )


def python_examples(page):
    text = (CHECKOUT / "docs" / page).read_text()
    return re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
