"""Takes and restores checkpoints from inside the sandbox, with the view and the rights of its workload."""
