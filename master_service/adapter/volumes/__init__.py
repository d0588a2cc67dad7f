"""The Volumes port: the one home of a chat's files."""
