"""Headless runs, live sessions and review loops."""
