"""How long `towline prp scan` takes, beside a search for the bare pattern."""

import json
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from ... import paths, processes, serving
from ...errors import BenchError
from ...gateways import Command
from ...suite import interleave
from . import plans

FEW = 1000
MANY = 10_000
PATTERN = r"\[[A-Za-z]{2}\]"

_PATIENCE_SECONDS = 300


@dataclass(frozen=True)
class Times:
    """Medians over the rounds, in seconds."""

    towline: float
    grep: float


@dataclass(frozen=True)
class Scans:
    few: Times
    many: Times


def measure(rounds: int) -> Scans:
    with serving.scratch_folder() as scratch:
        output, config = scratch / "output", scratch / "towline.toml"
        config.touch()  # in place of the caller's own
        scan: Command = [paths.TOWLINE, "prp", "scan", "--config", config]
        grep: Command = ["grep", "-rE", PATTERN]
        for count in (FEW, MANY):
            plans.write(scratch / str(count), count)
        _run([*scan, "--json", scratch / str(FEW)], output)
        _check(output)

        # The sizes are interleaved too, as one target is their ratio.
        taken: dict[tuple[str, int], list[float]] = {
            (name, count): [] for count in (FEW, MANY) for name in ("towline", "grep")
        }
        for name, count in interleave("scans", list(taken), rounds):
            command, due = (grep, count * plans.MATCHING_LINES) if name == "grep" else (scan, count + 1)
            taken[name, count].append(_run([*command, scratch / str(count)], output))
            if (lines := output.read_bytes().count(b"\n")) != due:
                raise BenchError(f"{name}: printed {lines:,} lines for {count:,} plans, in place of {due:,}")
    return Scans(*(Times(median(taken["towline", count]), median(taken["grep", count])) for count in (FEW, MANY)))


def _run(command: Command, output: Path) -> float:
    """Returns its seconds. The output is a file, since GNU grep stops at the first match if it is /dev/null."""
    # grep is fastest in the C locale, and a floor should be as low as it can be.
    environment = {**processes.environment(), "LC_ALL": "C"}
    with output.open("wb") as file:
        start = time.perf_counter()
        try:
            # The end of the pipe marks the exit. Without one, a wait with a timeout polls in steps of up to 50 ms.
            done = subprocess.run(
                command, check=False, stdout=file, stderr=subprocess.PIPE, env=environment, timeout=_PATIENCE_SECONDS
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise BenchError(f"{command[0]}: {error}") from error
        seconds = time.perf_counter() - start
    if done.returncode != 0:
        raise BenchError(f"{command[0]}: status {done.returncode}: {done.stderr.decode(errors='replace')[-500:]}")
    return seconds


def _check(output: Path) -> None:
    found = json.loads(output.read_bytes())["items"]
    if len(found) != FEW:
        raise BenchError(f"towline: the scan found {len(found):,} plans of {FEW:,}")
    for plan in found:
        if len(plan["signals"]) != plans.SIGNALS or plan["warnings"]:
            raise BenchError(
                f"towline: the scan found {len(plan['signals'])} signals of {plans.SIGNALS} in {plan['id']}, "
                f"with the warnings {plan['warnings']}"
            )
