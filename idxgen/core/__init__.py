"""The Plan protocol, and the arithmetic that shards, pads and resumes any plan."""
