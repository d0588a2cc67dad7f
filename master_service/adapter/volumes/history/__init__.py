"""The master's side of checkpoints: reading them, forks, the remote store and artifacts."""
