"""Check the solutions that beat a published value, by solving each follower's problem again.

python benchmarks/verify.py INSTANCES
"""

import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from measuring import Bench
from pricing import cases_of

from lib import evaluate, read_solution

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    bench, failed = Bench(Path(sys.argv[1]), None), False
    cases = [*bench.cases("library"), *cases_of(bench, "tolls"), *cases_of(bench, "subsidy")]
    for path in sorted(Path(__file__).with_name("solutions").glob("*.sol")):
        (case,) = (case for case in cases if re.match(rf"{path.stem}\.(mps|json)", case.name))
        result = evaluate(case.problem, read_solution(path), time_limit=3600)
        print(f"{path.stem}: {result.objective}, against the published {case.best}")
        failed |= not case.gap(result.objective) < 0
    sys.exit(failed)
