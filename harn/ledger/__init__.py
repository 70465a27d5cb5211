"""The chained SQLite ledger and the questions it answers."""
