"""How soon the end of a turn reaches every subscriber."""

import random
import time
from dataclasses import dataclass

from ... import machine
from ...suite import progress
from . import fleet, subscribers
from .fleet import AGENTS, NAMES, SECOND

TURNS = 500
TURNS_PER_SECOND = 10


@dataclass(frozen=True)
class Latency:
    p50_ms: float
    p99_ms: float
    longest_ms: float
    events_per_turn: float
    fsync_ms: float


def measure() -> Latency:
    progress(f"{TURNS} turns of {AGENTS} agents")
    fsync_ms = machine.fsync_ms()
    # Turns differ in length, so that their ends meet the daemon's other work, and each other, by chance.
    lengths = random.Random(0)
    with fleet.serve() as agents, subscribers.connect(agents, TURNS, TURNS / TURNS_PER_SECOND) as audience:
        first, turns = time.time_ns() + SECOND, []
        for number in range(TURNS):
            fleet.sleep_until(first + number * SECOND // TURNS_PER_SECOND)
            end = time.time_ns() + lengths.randrange(SECOND // 2, SECOND * 3 // 2)
            turns.append(agents.begin(NAMES[number % AGENTS], end))
        deliveries = audience.collect(turns)
    taken_ms = deliveries.taken_ms
    p50_ms, p99_ms = (taken_ms[len(taken_ms) * percent // 100] for percent in (50, 99))
    return Latency(p50_ms, p99_ms, taken_ms[-1], deliveries.events_each / TURNS, fsync_ms)
