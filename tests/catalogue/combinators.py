"""Combinators, and the user's own orders."""


def plans(size):
    return {}
