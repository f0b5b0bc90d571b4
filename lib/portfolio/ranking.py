"""Who ranks the moves of the default method: the network while it helps, and else LP duals."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ..bilevel.estimates import Estimate, Scorer
from ..bilevel.solve import Solve
from ..core.errors import timed
from ..core.problem import Reply
from ..local.moves import dual_scorer

NETWORK_SHARE = 0.04  # of the time limit: all that a network gets unless its moves gain
REWARD = 3.0  # times its seconds up to a gain, as gains grow rarer


def network_seconds(timings: Mapping[str, float]) -> float:
    """Without the exact replies to its decisions, as any method needs a first one."""
    seconds = defaultdict(float, timings)
    return seconds["network"] + seconds["ranking"] - seconds["anchor"] - seconds["repair"]


class Ranking:
    def __init__(self, solve: Solve) -> None:
        self.solve = solve
        self.network: Scorer | None = None
        self.gains, self.earned = 0, 0.0

    def __call__(self, reply: Reply, latest: Sequence[Reply], deadline: float) -> Estimate:
        if self.network is None or not self._network_is_worth_it():
            return dual_scorer(self.solve.follower)(reply, latest, deadline)
        with timed(self.solve.notes.timings, "ranking"):
            return self.network(reply, latest, deadline)

    def _network_is_worth_it(self) -> bool:
        """Past its share, only if a ranked move has gained in the later part of its own time."""
        solve, spent = self.solve, network_seconds(self.solve.notes.timings)
        if solve.notes.ranked_gains > self.gains:
            self.gains, self.earned = solve.notes.ranked_gains, REWARD * spent
        if spent > max(NETWORK_SHARE * (solve.limit - solve.start), self.earned):
            self.network = None
        return self.network is not None
