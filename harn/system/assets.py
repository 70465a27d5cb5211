"""Files that ship with harn: inside the package in a wheel, beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
_PACKED = _PACKAGE / "_assets"

ASSETS = _PACKED if _PACKED.is_dir() else _PACKAGE.parent
TEMPLATES = ASSETS / "templates"
STARTER_CONFIG = TEMPLATES / "config.yaml.j2"
