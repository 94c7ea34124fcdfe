"""Keeps the requests that Schemathesis generates harmless and short, and aims half of them at things that exist.

SEEDS is JSON: for the start of a path, the real values of its parameter, of which the longest match counts. Each
operation that has answered with a success is added to the file SUCCESSES.
"""

import json
import os
from collections import Counter
from typing import Any

import schemathesis
from schemathesis import Case, HookContext, Response

SEEDS: dict[str, list[str]] = json.loads(os.environ["SEEDS"])
OWN_KEY = "admin"
LONGEST_WAIT = 0.01

# Requests that the daemon accepts, which chance would not find. Examples are sent first, while the seeds are fresh.
EXAMPLES: dict[str, dict[str, str] | None] = {
    "/api/v1/keys": {"name": "example"},
    "/api/v1/policy/test": {"action": "tool:everything/echo"},
    "/api/v1/prps/{id}/progress": {"code": "dp", "text": "The form is done"},
    "/api/v1/runs/{id}/input": {"data": "text"},
    "/api/v1/runs/{id}/pause": None,
    "/api/v1/runs/{id}/resume": None,
}

calls: Counter[str] = Counter()


def aim(case: Case) -> None:
    turn, is_skipped = divmod(calls[case.operation.label], 2)
    calls[case.operation.label] += 1
    start = max(filter(case.path.startswith, SEEDS), key=len, default=None)
    if start and not is_skipped:
        for name in list(case.path_parameters):
            case.path_parameters[name] = 0 if name == "number" else SEEDS[start][turn % len(SEEDS[start])]


def spare_own_key(case: Case) -> None:
    """Schemathesis learns names from the list of keys, and would revoke or rotate the one that it uses."""
    if case.path.startswith("/api/v1/keys/") and str(case.path_parameters.get("name")).lower() == OWN_KEY:
        case.path_parameters["name"] = "nobody"


def load_no_code(case: Case) -> None:
    """Even `true` would run a library that its environment names."""
    if isinstance(case.body, dict) and isinstance(env := case.body.get("env"), dict):
        case.body["env"] = {name: value for name, value in env.items() if not name.startswith(("LD_", "DYLD_"))}


def is_long(wait: object) -> bool:
    try:
        return float(str(wait)) > LONGEST_WAIT
    except ValueError:
        return False


def shorten(case: Case) -> None:
    """A long poll lasts up to a minute, and following a live run never ends."""
    if is_long(case.query.get("wait")):
        case.query["wait"] = LONGEST_WAIT
    if str(case.query.get("follow")).lower() == "true":
        case.query["follow"] = "false"


@schemathesis.hook
def before_load_schema(_context: HookContext, document: dict[str, Any]) -> None:
    for path, body in EXAMPLES.items():
        operation = document["paths"][path]["post"]
        for parameter in operation.get("parameters", []):
            parameter["example"] = "seed"
        if body:
            operation["requestBody"]["content"]["application/json"]["example"] = body


@schemathesis.hook
def before_call(_context: HookContext, case: Case, _options: object) -> None:
    for steer in (aim, spare_own_key, load_no_code, shorten):
        steer(case)


@schemathesis.hook
def after_call(_context: HookContext, case: Case, response: Response) -> None:
    if 200 <= response.status_code < 300:
        with open(os.environ["SUCCESSES"], "a") as successes:
            print(case.operation.label, file=successes)
