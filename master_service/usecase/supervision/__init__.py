"""One supervisor for each chat that has a live sandbox, and what supervisors work with."""
