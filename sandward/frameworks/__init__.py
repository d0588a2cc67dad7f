"""Adapters by which agent frameworks use sandboxes. Each needs its extra; see docs/frameworks.md."""
