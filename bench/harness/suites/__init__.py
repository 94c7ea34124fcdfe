"""The suites, in the order that they run. To add one, define a `Suite` in this package and list it here."""

from ..suite import Suite
from . import agents, approvals, bridge, cluster, endpoint, prps, runs, scale

SUITES: dict[str, Suite] = {
    "bridge": bridge.SUITE,
    "runs": runs.SUITE,
    "approvals": approvals.SUITE,
    "endpoint": endpoint.SUITE,
    "agents": agents.SUITE,
    "prps": prps.SUITE,
    "cluster": cluster.SUITE,
    "scale": scale.SUITE,
}
