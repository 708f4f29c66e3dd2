"""Jitted functions on arrays and scalars. They trust their input; the plans check it."""
