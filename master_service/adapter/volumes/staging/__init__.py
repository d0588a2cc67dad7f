"""The staged workspace: an overlay whose upper layer the master reads and applies, trusting none of it."""
