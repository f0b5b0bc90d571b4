"""python -m tests.differential [FIRST] LAST: the long run, on all cores."""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from .trials import trial

if __name__ == "__main__":
    tally, seeds = Counter(), range(*map(int, sys.argv[1:]))
    with ProcessPoolExecutor() as pool:
        for seed, verdict in zip(seeds, pool.map(trial, seeds), strict=True):
            tally[verdict.kind, "fault" if verdict.fault else verdict.status] += 1
            if verdict.fault or verdict.status not in ("optimal", "infeasible"):
                print(f"seed {seed}, {verdict.kind}: {verdict.fault or verdict.status}", flush=True)
    for (kind, status), count in sorted(tally.items()):
        print(f"{kind}: {count} {status}")
    sys.exit(any(status == "fault" for _, status in tally))
