"""Approvals that no caller waits for, so that deciding one is a single write and nothing follows it."""

from contextlib import closing
from uuid import uuid4

from ...api import Api
from ...handshake import Session
from ..approvals import calls, rules
from .nodes import Caller, Cluster

SETTINGS = f'approvals = 100000\n[approvals]\nhold = "1ms"\n{rules.ask_always()}'


def create(cluster: Cluster, count: int) -> list[str]:
    """On the last node. Returns their ids. No others may be pending."""
    node = cluster.nodes[-1]
    with closing(Session(node, cluster.caller)) as session:
        caller = Caller(session)
        for _ in range(count):
            caller.call(f"ask-{uuid4()}", expected="pending")
    with closing(Api(node)) as api:
        ids = [approval["id"] for approval in calls.pending(api)]
    if len(ids) != count:
        raise node.error(f"{count} calls were held, but {len(ids)} approvals are pending")
    return ids


def approve(api: Api, approval: str) -> None:
    state = api.call("POST", f"/approvals/{approval}/decision", {"status": "approved"})["state"]
    if state != "approved":
        raise api.daemon.error(f"{approval} is {state} after it was approved")
