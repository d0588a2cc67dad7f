"""Inline code in languages other than bash."""
