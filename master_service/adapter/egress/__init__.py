"""A sandbox's one way out under an allow-list: a proxy on the host, in a process of its own."""
