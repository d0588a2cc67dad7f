"""The master's end of each agent's ControlService."""
