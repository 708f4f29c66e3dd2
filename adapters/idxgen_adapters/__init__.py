"""Plans as samplers: `plain`, `torch` and `megengine`. Importing this package imports no framework."""
