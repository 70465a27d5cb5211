"""What simple commands print, so that `rm -rf $(pwd)` and `echo … | sh` can be followed."""

from harn.core.argv import UNKNOWN, Command, located
from harn.core.shell_syntax import unescape


def printed_by(command: Command, stdin: str | None, root: str) -> str | None:
    """None if only running it would tell."""
    program, args, cwd = command
    if program == "echo":
        return " ".join(args[1:] if args[:1] in (("-n",), ("-e",)) else args).replace("\\n", "\n")
    if program == "printf" and args:
        lines = args[1:] if args[0].startswith("%s") else args[:1]
        return unescape("\n".join(lines).replace("\\n", "\n"), quoted=True)
    if program == "tee" or (program == "cat" and not args):
        return stdin
    if program == "find" and not any(arg.startswith("-") for arg in args if arg != "-print0"):
        return " ".join(arg for arg in args if arg != "-print0") or "."
    if program == "pwd":
        return cwd
    if program == "git" and args == ("rev-parse", "--show-toplevel"):
        return root if f"{cwd}/".startswith(f"{root}/") and UNKNOWN not in cwd else None
    if program in ("realpath", "dirname") and args:
        return located(args[-1] + ("/.." if program == "dirname" else ""), cwd)
    return args[-1] if program in ("which", "command") and args else None
