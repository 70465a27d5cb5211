"""The machine: project paths, configuration, processes and git."""
