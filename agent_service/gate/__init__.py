"""The gate: predicts from a command's text how much harm it can do."""
