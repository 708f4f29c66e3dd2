"""Plans that are made of other plans."""
