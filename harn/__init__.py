"""harn: the flight recorder and seat belt for coding agents."""

__version__ = "0.1.0"
