"""Escalation. It knows handlers, not sandboxes."""
