"""The ledger's tables. Any change to a released format needs a new FORMAT and a migration."""

APPLICATION_ID = 0x6861726E  # "harn"
FORMAT = 1

# `body` comes last, so that reading the other columns never follows its overflow pages.
# `digest` is stored only once `salt` and `body` have been erased.
# Each index costs a page write while a tool call waits, so time, tool and path are found through `blocks`.
EVIDENCE = """
CREATE TABLE events (
  seq INTEGER PRIMARY KEY, time INTEGER NOT NULL, type TEXT NOT NULL,
  adapter TEXT NOT NULL, provenance TEXT NOT NULL, session TEXT, turn TEXT, call TEXT,
  facts TEXT NOT NULL, hash BLOB NOT NULL, digest BLOB, salt BLOB, body TEXT
);
CREATE INDEX events_by_session ON events (session);
CREATE INDEX events_by_type ON events (type);
"""

# What recorders share while sessions run. None of it is evidence.
WORKING = """
CREATE TABLE states (session TEXT PRIMARY KEY, state BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE cursors (instance TEXT PRIMARY KEY, frame INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE claims (path TEXT PRIMARY KEY, root TEXT NOT NULL) WITHOUT ROWID;
"""

# `cost` adds up the known costs of `requests` model calls, and `unpriced` counts those that had none.
_USAGE = """
  cost REAL NOT NULL DEFAULT 0, unpriced INTEGER NOT NULL DEFAULT 0, requests INTEGER NOT NULL DEFAULT 0,
  input INTEGER NOT NULL DEFAULT 0, output INTEGER NOT NULL DEFAULT 0, reasoning INTEGER NOT NULL DEFAULT 0,
  cache_read INTEGER NOT NULL DEFAULT 0, cache_write INTEGER NOT NULL DEFAULT 0
"""

# Kept by `derive.py`, from events alone.
# `place` orders root sessions by their latest turn: it is a time that never runs back, and NULL on subagents.
# `budget` is the seq of the event that stopped a session's latest turn. A turn's `seq` is that of its start.
DERIVED = f"""
CREATE TABLE sessions (
  id TEXT PRIMARY KEY, parent TEXT, root TEXT NOT NULL, started INTEGER NOT NULL, updated INTEGER NOT NULL,
  title TEXT, model TEXT, outcome TEXT, place INTEGER, budget INTEGER,
  turns INTEGER NOT NULL DEFAULT 0, calls INTEGER NOT NULL DEFAULT 0, denied INTEGER NOT NULL DEFAULT 0,
  {_USAGE}
) WITHOUT ROWID;
CREATE INDEX sessions_by_root ON sessions (root);
CREATE INDEX sessions_by_place ON sessions (place) WHERE place IS NOT NULL;
CREATE TABLE spend (
  quarter INTEGER NOT NULL, model TEXT NOT NULL, {_USAGE}, PRIMARY KEY (quarter, model)
) WITHOUT ROWID;
CREATE TABLE turns (
  seq INTEGER PRIMARY KEY, session TEXT NOT NULL, started INTEGER NOT NULL, ended INTEGER, worktree TEXT
);
CREATE INDEX turns_by_session ON turns (session);
CREATE INDEX turns_by_end ON turns (ended) WHERE ended IS NOT NULL;
CREATE INDEX turns_by_length ON turns (ended - started) WHERE ended IS NOT NULL;
CREATE TABLE open_turns (
  session TEXT PRIMARY KEY, root TEXT NOT NULL, owner TEXT, worktree TEXT, seq INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE open_runs (
  run TEXT PRIMARY KEY, session TEXT, owner TEXT, host TEXT
) WITHOUT ROWID;
CREATE TABLE blocks (
  first INTEGER PRIMARY KEY, last INTEGER NOT NULL, provenance TEXT NOT NULL,
  earliest INTEGER NOT NULL, latest INTEGER NOT NULL, tags BLOB NOT NULL
);
"""

SCHEMA = EVIDENCE + WORKING + DERIVED
