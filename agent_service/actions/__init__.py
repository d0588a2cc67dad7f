"""Actions: their states, their output, and what takes each from proposal to result."""
