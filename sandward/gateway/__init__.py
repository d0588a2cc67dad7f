"""The gateway: every public method over HTTP/JSON and gRPC, on one port."""
