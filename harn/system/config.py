"""Read a project's config, and follow its changes.

Parsing and validating cost 200 ms of imports, so the result is cached under a digest of the file.
"""

import hashlib
import os
import stat
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from harn import __version__
from harn.core.config import Config
from harn.core.errors import UsageError
from harn.core.redact import redact, redact_value
from harn.system.assets import STARTER_CONFIG
from harn.system.project import CONFIG, Project

MAX_BYTES = 256 * 1024
# A file system may stamp two writes this close together with the same time.
_TIMESTAMP_GRAIN_NS = 2_000_000_000


class ConfigError(UsageError):
    """The config cannot be used. The text is redacted, since it may quote the file."""

    def __init__(self, cause: str, fix: str, line: int | None = None) -> None:
        super().__init__(redact(f"{CONFIG}{f', line {line}' if line else ''}: {cause}"), redact(fix))
        self.line = line


class _Cached(msgspec.Struct):
    digest: str
    config: Config


def load_config(project: Project) -> Config:
    """The project's config, or the defaults if it has none. Creates no file."""
    return _validated(_read(project), _cached(project))


class ConfigWatch:
    """The config in force for a long-lived process. A broken edit never loosens it."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._path = str(project.config_path)
        self._settled: tuple[int, ...] | None = None
        self._source: bytes | None = None
        self._valid: Config | None = None
        self._error: ConfigError | None = None

    def current(self) -> tuple[Config, ConfigError | None]:
        """The last valid config, and what is wrong with the file if it is not that one."""
        try:
            status = os.stat(self._path)
            stamp: tuple[int, ...] = (status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino)
        except OSError as error:
            stamp = (0, error.errno or 0)
        if stamp != self._settled or self._valid is None:
            self._settled = stamp if time.time_ns() - stamp[0] > _TIMESTAMP_GRAIN_NS else None
            self._valid = self._reload()
        return self._valid, self._error

    def _reload(self) -> Config:
        previous, self._source = self._source, None
        try:
            self._source = _read(self._project)
            if self._source == previous and self._valid:
                return self._valid
            cached = _cached(self._project)
            config = _validated(self._source, cached)
        except ConfigError as error:
            self._error = error
            if self._valid:
                return self._valid
            # The broken file may have asked for no content to be kept.
            return last.config if (last := _cached(self._project)) else Config(capture="metadata")
        self._error = None
        if not cached or cached.digest != _digest(self._source):
            with suppress(OSError):
                _store(self._project, self._source, config)
        return config


def _read(project: Project) -> bytes:
    path = project.config_path
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise ConfigError("this is not a regular file", "Move it away, then run: harn init")
        with path.open("rb") as file:
            source = file.read(MAX_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        if os.path.islink(path):
            raise ConfigError("this is a link to a missing file", "Mend the link, or remove it.") from None
        if path.with_suffix(".yml").exists():
            raise ConfigError("it is missing, and config.yml is never read", "Rename that file.") from None
        return b""
    except OSError as error:
        raise ConfigError(f"cannot be read: {error.strerror}", "Make the file readable.") from None
    if len(source) > MAX_BYTES:
        raise ConfigError(f"the file is larger than {MAX_BYTES // 1024} KB", "Shorten it.")
    return source


def _validated(source: bytes, cached: _Cached | None) -> Config:
    if cached and cached.digest == _digest(source):
        return cached.config
    if not source or source == STARTER_CONFIG.read_bytes():  # The starter only spells out the defaults.
        return Config()
    from harn.system.config_schema import parse_config

    return parse_config(source)


def _digest(source: bytes) -> str:
    return hashlib.sha256(f"{__version__}\n".encode() + source).hexdigest()


def _cache_path(project: Project) -> Path:
    return project.state_dir / f"config-{hashlib.sha256(bytes(project.root)).hexdigest()[:16]}.json"


def _cached(project: Project) -> _Cached | None:
    try:
        return msgspec.json.decode(_cache_path(project).read_bytes(), type=_Cached)
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def _store(project: Project, source: bytes, config: Config) -> None:
    path = _cache_path(project)
    plain = msgspec.json.decode(msgspec.json.encode(config))
    if not source or redact_value(plain) != plain:
        path.unlink(missing_ok=True)  # An older config must not pass for the last valid one.
        return
    project.make_state_dir()
    draft = path.with_suffix(f".{os.getpid()}")
    try:
        draft.touch(mode=0o600)
        draft.write_bytes(msgspec.json.encode(_Cached(_digest(source), config)))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
