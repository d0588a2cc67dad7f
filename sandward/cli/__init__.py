"""The `sandward` command."""
