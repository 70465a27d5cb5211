"""A resident agent-hook that a test talks to one frame at a time."""

import json
import os

from tests.support.sandbox import BIN


def pre(call_id, tool="shell", **arguments):
    return "pre-tool-use", {"tool_name": tool, "tool_input": arguments, "tool_use_id": call_id}


def post(call_id, response, tool="shell", **arguments):
    return "post-tool-use", pre(call_id, tool, **arguments)[1] | {"tool_response": response}


def prompt(text="Work"):
    return "user-prompt-submit", {"prompt": text}


STOP = ("stop", {})
# Root, as in CI, may write any file unless it gives up that power.
_OBEYING_MODES = ("setpriv", "--bounding-set=-dac_override") if os.geteuid() == 0 else ()


class Resident:
    def __init__(self, box, session_id="ses_a", **header):
        self.base = {"session_id": session_id, "cwd": str(box.root)}
        self.header, self.sent = header, 0
        self.process = box.start(*_OBEYING_MODES, BIN / "agent-hook", "serve", "--adapter", "opencode")

    def send(self, hook, **more):
        name, fields = hook
        self.sent += 1
        frame = {"id": self.sent, **self.header, "hook": name, "payload": self.base | fields | more}
        print(json.dumps(frame), file=self.process.stdin, flush=True)
        return self.listen()

    def listen(self):
        return json.loads(self.process.stdout.readline())

    def close(self):
        _, stderr = self.process.communicate(timeout=60)
        assert "Traceback" not in stderr, stderr
        return stderr
