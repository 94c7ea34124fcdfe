"""The runs suite: a command's output on its way to a WebSocket client."""

from ...suite import Options, Suite
from ...targets import verdicts
from . import memory, report, speed, targets
from .contenders import ALL, PIPE, TOWLINE


def _run(options: Options) -> list[str]:
    chosen = [contender for contender in ALL if contender is PIPE or options.includes(contender.name)]
    speeds = speed.measure(chosen, options)
    if TOWLINE not in chosen:
        return [*report.speeds(speeds, options), *verdicts([])]
    stall, keepers = memory.stall(), memory.keepers()
    return [
        *report.speeds(speeds, options),
        *report.footprint(stall, keepers),
        *verdicts(targets.check(speeds, stall, keepers)),
    ]


SUITE = Suite(
    summary=(
        f"A command's output at a WebSocket client. Measures the time to the first output of `{speed.FIRST.command}` "
        f"and the rate of `{speed.BULK.command}`; then, once each, the daemon's peak memory while 1 GB passes a "
        f"viewer that does not read, and the memory of the keepers of {memory.LIVE_RUNS} live runs. Then checks "
        "Towline's targets. The reference is a plain pipe. It needs 2 GB in TMPDIR, which should be on a real disk. "
        "A round of websocketd-lines takes ten seconds or more, whatever --seconds says."
    ),
    contenders={contender.name: contender.registry for contender in ALL},
    run=_run,
)
