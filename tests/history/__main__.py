"""A long run of the history checker: python -m tests.history KILLS"""

import argparse
import asyncio
import random
import time
from collections import Counter

from tests.history import patches, power
from tests.history.checker import check, is_change
from tests.history.cluster import ClusterTrial
from tests.history.trial import Trial

parser = argparse.ArgumentParser(prog="python -m tests.history", description="Checks a history taken under faults.")
parser.add_argument("kills", type=int)
parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="fixes the choices, but not the timing")
parser.add_argument("--cluster", action="store_true", help="three sidecars on a throwaway PostgreSQL")
parser.add_argument("--local", action="store_true", help="through the local channel, and not gRPC")
parser.add_argument("--power", action="store_true", help="each kill is a power cut, which loses unsynced writes")
parser.add_argument("--plant", metavar="BUG", help="a function of patches.py, which the checker should catch")
options = parser.parse_args()
kind = power.PowerTrial if options.power else ClusterTrial if options.cluster else Trial
trial, began = kind(options.kills, options.seed, is_local=options.local), time.monotonic()
if options.power:
    power.run_again_under_the_shim()
    trial.lives += ((patches.frequent_rewrites,),)
if options.plant:
    trial.lives = [(*life, getattr(patches, options.plant)) for life in trial.lives]

print(f"seed {trial.seed}", flush=True)
check(history := asyncio.run(trial.run()))
resent = sum(exchange.attempts > 1 for exchange in history)
print(f"{len(history):,} calls agree with the model, {resent:,} of them resent, in {time.monotonic() - began:.0f} s")
print("faults:", dict(trial.faults))
print("changes:", dict(Counter(exchange.name for exchange in history if is_change(exchange))))
