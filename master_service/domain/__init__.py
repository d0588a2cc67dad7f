"""Entities and their rules. No I/O, and no third-party imports."""
