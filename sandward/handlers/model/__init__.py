"""The built-in `model` agent: a tool-calling loop on an OpenAI-compatible endpoint."""
