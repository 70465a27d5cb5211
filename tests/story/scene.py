"""One session on the real host, with an edit, a failure, a subagent, a denial and a question."""

from harn.runs.scripted import call

CONFIG = """
guard:
  rules:
    - {id: no-force-push, action: deny, command: git push, flags: [--force], reason: Open a pull request.}
    - {id: migrations, action: ask, paths: [db/], access: write}
"""
PROMPT = "Fix the greeting </script><img src=x onerror=alert(1)>"
OUTPUT = "printed-42"  # The command that prints this does not spell it.


def play(box):
    box.write("hello.txt", "hi\n")
    box.init(CONFIG)
    box.model.script("Look around", call("shell", command="ls"), "Nothing here.")
    cue = box.model.script(
        PROMPT,
        call("edit", path="hello.txt", oldString="hi", newString="ho\nho"),
        call("shell", command="echo printed-$((6*7)); touch made; exit 3"),
        call("subagent", description="Scout", prompt="Look around", agent="general"),
        call("shell", command="git push --force"),
        call("write", path="db/1.sql", content="select 1"),
        "All done.",
    )
    box.opencode(cue)
