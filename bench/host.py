"""The real host in a scratch project, as the tests set it up."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harn.runs.scripted import ScriptedModel
from tests.support.sandbox import LATEST, Sandbox


@contextmanager
def sandbox(version: str = LATEST) -> Iterator[Sandbox]:
    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedModel() as model,
        Sandbox(Path(folder), model, version, timed=True) as box,
    ):
        box.write("notes.txt", "".join(f"line {n} of some notes\n" for n in range(40)))
        yield box
