"""The suites of the activity record: what it costs a call, and how quickly it is searched."""

from .recording import run as run_recording
from .search import run as run_search

__all__ = ["run_recording", "run_search"]
