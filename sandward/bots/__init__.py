"""Chat bots: one core, and a module for each platform. They reach Sandward only through the gateway."""
