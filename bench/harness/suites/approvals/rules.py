"""A long policy that allows the load client's calls, but only after every rule has been tried."""

import json
from itertools import product

from .daemon import ACTION

# What an operator might ask of a tool whose `text` is a command. All are false of the load client's calls, and each
# has to look at the arguments to find that out.
CONDITIONS = (
    'args.text.startsWith("sudo ")',
    'args.text.contains("rm -rf")',
    'args.text.endsWith(".env") || args.text.endsWith(".pem")',
    'args.text in ["reboot", "shutdown", "halt"]',
    "size(args.text) > 4096",
    "has(args.force) && args.force == true",
    'args.text.matches("^git +push.*--force")',
    'args.text.contains("/srv/production") && caller.name != "deploy"',
    '["DROP TABLE", "TRUNCATE"].exists(word, args.text.contains(word))',
    'args.text == "terraform destroy"',
)

LAST_RULE_DENIES = "terraform destroy"

# Each is for other tools: of the same server or another, by name or by pattern.
_OTHER_ACTIONS = [
    f"tool:{server}/{tool}"
    for server, tool in product(
        ("default", "git", "github", "files", "postgres", "slack", "docker", "kube*", "*"),
        ("push", "reset", "merge", "deploy", "execute", "write_*", "delete_*", "send_*", "*_secret", "*admin*"),
    )
]

COUNT = len(CONDITIONS) + len(_OTHER_ACTIONS)


def policy() -> str:
    """As TOML. The rules with a condition are spread evenly, and one of them comes last."""
    rules = []
    for number, condition in enumerate(CONDITIONS):
        rules += [_rule(on=action, then="ask") for action in _OTHER_ACTIONS[number :: len(CONDITIONS)]]
        rules.append(_rule(on=ACTION, when=condition, then="deny"))
    return "".join(rules)


def ask_always() -> str:
    return _rule(on=ACTION, then="ask")


def _rule(**members: str) -> str:
    return "[[rules]]\n" + "".join(f"{name} = {json.dumps(value)}\n" for name, value in members.items())
