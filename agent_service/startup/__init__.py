"""What the agent learns and prepares before it serves."""
