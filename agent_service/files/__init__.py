"""File access on a caller's behalf, with the workload's rights."""
