"""E2B's protocol, as a translation into Sandward's own calls. It has no key, and keeps only caches."""
