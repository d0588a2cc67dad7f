"""The images that the process backend runs.

A source (registry.py, local.py) gives an image's layers. unpacking.py stores each layer's files under
numbers, with an index, so no name that a layer chose is ever used on the host. merging.py lays the indexes
over each other in memory, and roots.py writes the result as a tree of hard links, which sandboxes mount.
"""
