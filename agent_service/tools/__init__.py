"""Tools: the built-in ones, and those in /opt/tools."""
