"""What the master does, and the ports that it needs."""
