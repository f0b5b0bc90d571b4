"""Every headline figure, with the peers measured in the same run.

    python benchmarks/run.py INSTANCES [PART ...] [--jobs J]

INSTANCES holds the public folders that docs/results.md lists, each with its reference.csv.
Each solve has one core; leave the machine otherwise idle.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from dear import dear, transfer
from features import features
from knapsacks import knapsack, peers, scale, training
from learning import alone, network, tuning
from measuring import Bench
from pricing import pricing
from provers import provers
from solving import general, proofs, unsolved
from specialists import further, specialists
from sweeps import sweeps

from lib.core.parallel import one_blas_thread, workers

ALL = specialists, further, pricing, general, unsolved, proofs, provers
ALL += alone, network, dear, transfer, sweeps, tuning, knapsack, peers, scale, training, features
PARTS = {part.__name__: part for part in ALL}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("instances", type=Path)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", default=list(PARTS), help=", ".join(PARTS)
    )
    parser.add_argument("--jobs", type=int, default=1, help="solves at a time (default: 1)")
    arguments = parser.parse_args()
    with one_blas_thread(), workers(arguments.jobs) as executor:  # as every command does
        for name in arguments.parts:
            PARTS[name](Bench(arguments.instances.resolve(), executor))
