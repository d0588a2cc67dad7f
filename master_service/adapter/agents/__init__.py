"""The master's end of each sandbox agent's ControlService."""
