"""Starting, feeding, reading and ending the workload's processes."""
