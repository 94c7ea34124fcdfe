"""The limit on open files."""

import resource

from .errors import BenchError

_SPARE_FILES = 100


def allow_connections(connections: int) -> None:
    """Raises the limit of this process, and of each that it starts afterwards."""
    count = connections + _SPARE_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < count:
        raise BenchError(f"this needs {count} open files, and `ulimit -Hn` allows {hard}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, count), hard))
