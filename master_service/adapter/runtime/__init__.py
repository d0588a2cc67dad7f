"""The backends that sandboxes run on."""
