"""What connects escalation to the world."""
