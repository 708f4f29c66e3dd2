"""Drop-ins for the samplers of well-known projects, a file for each. They read a dataset's own protocol."""
