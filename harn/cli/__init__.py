"""The harn command: one module for each subcommand."""
