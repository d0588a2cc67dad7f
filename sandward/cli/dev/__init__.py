"""`--dev`: builds an ordinary policy from the user's own environment."""
