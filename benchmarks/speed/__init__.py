"""`make bench`: Sandward beside the floors and its peers. docs/performance.md has the method."""
