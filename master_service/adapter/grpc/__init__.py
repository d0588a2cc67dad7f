"""The master's gRPC services."""
