"""Ledger contents as terminal text, reports and exports."""
