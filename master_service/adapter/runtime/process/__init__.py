"""The process backend, on bubblewrap."""
