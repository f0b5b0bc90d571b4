"""What a model's comparison with the shipped one, and with no network, means to its user."""

import numpy as np

from ..core.arrays import Array
lazy from .model import Model

REPLIES = 10  # exact ones, for each contender on each instance
CONTENDERS = "This model", "The shipped model", "No network"
LEAST_LEAD = 0.05  # per cent; a smaller one is not worth a model of one's own


def verdict(model: Model) -> str:
    """The best epoch, the comparison's table, and what to make of it."""
    lines, gaps = [], model.comparison
    if model.best_epoch:
        lines.append(
            f"Epoch {model.best_epoch} of {len(model.history)} validated best, and is kept."
        )
    if not len(gaps):
        return "\n".join([*lines, "No test instance has compared this model with others."])
    count = f"{len(gaps)} test instance{'s' * (len(gaps) > 1)}"
    lines.append(f"Mean gap to the best decision found, on {count}:")
    lines.append(f"{'':<19}{'first decision':>16}{f'in {REPLIES} replies':>16}")
    for name, (first, last) in zip(CONTENDERS, gaps.mean(axis=0), strict=True):
        lines.append(f"  {name:<17}{first:15.2f}%{last:15.2f}%")
    return "\n".join([*lines, _advice(model)])


def _advice(model: Model) -> str:
    last = model.comparison[..., 1]
    own, shipped, plain = last.T
    if _is_clear(shipped - own) and _is_clear(plain - own):
        return "Learning has helped: this model is clearly ahead of both."
    if last.mean(axis=0).max() < LEAST_LEAD:
        return "All three do alike on these instances, so they need no training."
    if _is_clear(own - plain) and _is_clear(shipped - plain):
        return "Both models are behind the search with no network, so use --method exact."
    rival = "the shipped one" if not _is_clear(shipped - own) else "no network"
    return (
        f"This model is not clearly better than {rival}. Use --model shipped, "
        "or try more instances, more --groups or more --epochs."
    )


def _is_clear(lead: Array) -> bool:
    """Whether its mean is over twice its standard error."""
    error = lead.std(ddof=1) / np.sqrt(len(lead)) if len(lead) > 1 else np.inf
    return bool(lead.mean() > max(2 * error, LEAST_LEAD))
