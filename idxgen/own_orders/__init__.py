"""Plans whose order the user makes. All that comes from the user is checked before a kernel sees it."""
