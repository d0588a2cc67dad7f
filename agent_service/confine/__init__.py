"""What the agent does to itself before any workload runs."""
