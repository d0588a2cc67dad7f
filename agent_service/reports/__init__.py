"""Output as a model can take it: clean, and bounded."""
