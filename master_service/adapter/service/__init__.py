"""The running service: its wiring, listeners, jobs and health."""
