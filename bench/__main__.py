"""Run every benchmark, or those named."""

import argparse
import os
import platform
import sys
from importlib import import_module

from bench.figures import show

PARTS = ("hooks", "recorder", "guard", "commands", "runs", "sessions", "redaction", "faults")

parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
parser.add_argument("--quick", action="store_true", help="fewer samples and smaller inputs")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"no benchmark is named {unknown.pop()}")

print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
missed = False
for part in options.parts or PARTS:
    print(f"\n{part}")
    missed |= show(import_module(f"bench.{part}").measure(options.quick))
sys.exit(missed)
