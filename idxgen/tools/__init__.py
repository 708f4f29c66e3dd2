"""Building blocks that give arrays, and not plans."""
