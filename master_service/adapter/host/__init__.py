"""This machine's paths, sockets and processes, for every other adapter."""
