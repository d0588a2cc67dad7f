"""Holding actions for a person, and recording them for the audit log."""
