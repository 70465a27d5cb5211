"""The ledger's tables. Any change to a released format needs a new FORMAT and a migration."""

APPLICATION_ID = 0x6861726E  # "harn"
FORMAT = 1

# `body` comes last, so that reading the other columns never follows its overflow pages.
# `digest` is stored only once `salt` and `body` have been erased.
EVIDENCE = """
CREATE TABLE events (
  seq INTEGER PRIMARY KEY, time INTEGER NOT NULL, type TEXT NOT NULL,
  adapter TEXT NOT NULL, provenance TEXT NOT NULL, session TEXT, turn TEXT, call TEXT,
  facts TEXT NOT NULL, hash BLOB NOT NULL, digest BLOB, salt BLOB, body TEXT
);
CREATE INDEX events_by_session ON events (session);
CREATE INDEX events_by_type ON events (type);
CREATE INDEX events_by_time ON events (time);
"""

# What recorders share while sessions run. None of it is evidence.
WORKING = """
CREATE TABLE states (session TEXT PRIMARY KEY, state BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE cursors (instance TEXT PRIMARY KEY, frame INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE claims (path TEXT PRIMARY KEY, root TEXT NOT NULL) WITHOUT ROWID;
"""

# Kept by `derive.py`, from events alone. `cost` adds up the known costs; `unpriced` counts the others.
DERIVED = """
CREATE TABLE sessions (
  id TEXT PRIMARY KEY, parent TEXT, root TEXT NOT NULL, started INTEGER NOT NULL, updated INTEGER NOT NULL,
  title TEXT, model TEXT, outcome TEXT,
  turns INTEGER NOT NULL DEFAULT 0, calls INTEGER NOT NULL DEFAULT 0, denied INTEGER NOT NULL DEFAULT 0,
  cost REAL NOT NULL DEFAULT 0, unpriced INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE INDEX sessions_by_root ON sessions (root);
CREATE TABLE spend (
  quarter INTEGER NOT NULL, model TEXT NOT NULL, cost REAL NOT NULL, unpriced INTEGER NOT NULL,
  PRIMARY KEY (quarter, model)
) WITHOUT ROWID;
CREATE TABLE open_turns (
  session TEXT PRIMARY KEY, root TEXT NOT NULL, owner TEXT, worktree TEXT
) WITHOUT ROWID;
CREATE TABLE open_runs (
  run TEXT PRIMARY KEY, session TEXT, owner TEXT, host TEXT
) WITHOUT ROWID;
"""

SCHEMA = EVIDENCE + WORKING + DERIVED
