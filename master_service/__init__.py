"""The master: a control plane for sandboxes, leases and keys."""
