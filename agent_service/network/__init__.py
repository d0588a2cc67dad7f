"""Connections out through the proxy, and in to the workload's servers."""
