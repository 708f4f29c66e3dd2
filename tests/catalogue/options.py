"""Options that plans have gained since 0.1.0."""


def plans(size):
    return {}
