"""`python -m tests.simulation OPERATIONS` runs the simulation for that long, one seed after another."""

import argparse
import random
import sys

from tests.simulation.simulator import Disagreement, Simulator, one_line


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("operations", type=int)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="the first seed; random by default")
    parser.add_argument("--verbose", action="store_true", help="print the calls that led to a failure")
    options = parser.parse_args()
    done, seed = 0, options.seed
    print(f"starting at seed {seed}", flush=True)
    while done < options.operations:
        simulator = Simulator(seed)
        try:
            done += simulator.run().operations
        except Disagreement as disagreement:
            if not options.verbose:
                sys.exit(str(disagreement))
            for now, name, request, reply in simulator.log:
                print(f"{now:.3f} {name} {one_line(request)} -> {one_line(reply)}")
            raise
        seed += 1
    print(f"{done:,} operations agreed with the model, on seeds {options.seed} to {seed - 1}")


main()
