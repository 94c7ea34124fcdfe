"""The error that ends a run with a message rather than a traceback."""


class BenchError(Exception):
    """Something went wrong that makes the figures worthless."""
