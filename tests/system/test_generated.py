"""Generated queries and changes: Weir's pull results and kept views must equal PostgreSQL's.

A round has a seed of its own, and new tables, views and agents. To run other rounds, or more:

    WEIR_SEED=500 WEIR_ROUNDS=100 python3 -m pytest tests/system/test_generated.py
"""

import contextlib
import os
from collections import Counter

from generator import FEATURES, Trial
from harness import Cluster

FIRST_SEED = int(os.environ.get("WEIR_SEED", 1))
USUAL_ROUNDS = 3
ROUNDS = int(os.environ.get("WEIR_ROUNDS", USUAL_ROUNDS))
STEPS = 7
EVENTS = {"insert", "upsert", "update", "delete", "publish", "kill", "clean restart"}


def run_round(trial, first_views=30, more_views=8):
    for step in range(STEPS):
        for _ in range(4 if step == 0 else 1):
            trial.add_view(is_plain=True)
        for _ in range(first_views if step == 0 else more_views):
            trial.add_view()
        for _ in range(trial.dice.choice([1, 4, 12])):
            trial.change()
        if step % 2 == 1:
            trial.restart(cleanly=step == 3)
            trial.change()
        trial.check_views()
        for _ in range(20):
            trial.check_pull()


@contextlib.contextmanager
def new_trial(seed, directory, postgres_server, seen, **options):
    with contextlib.closing(Cluster(directory)) as weir, \
            contextlib.closing(postgres_server.database()) as postgres:
        weir.broker.start().wait_ready()
        weir.add_agent("a1")
        weir.add_agent("a2")
        yield Trial(seed, weir, postgres, seen, **options)


def test_pull_results_and_kept_views_equal_those_of_postgres(postgres_server, tmp_path):
    seen = Counter()
    for seed in range(FIRST_SEED, FIRST_SEED + ROUNDS):
        with new_trial(seed, tmp_path / str(seed), postgres_server, seen) as trial:
            run_round(trial)
    print(f"{seen['pull', 'any']} pull results and {seen['kept', 'any']} states of views agreed; "
          f"{seen['event', 'refusal']} views were refused")
    if ROUNDS >= USUAL_ROUNDS:
        wanted = {(how, feature) for how in ("pull", "kept") for feature in FEATURES}
        wanted |= {("event", kind) for kind in EVENTS}
        untested = sorted(wanted - set(seen))
        assert not untested, f"these never gave rows: {untested}"


def test_they_do_with_sharded_tables_and_views_too(postgres_server, tmp_path):
    seen = Counter()
    for seed in range(FIRST_SEED, FIRST_SEED + max(ROUNDS // USUAL_ROUNDS, 1)):
        with new_trial(seed, tmp_path / str(seed), postgres_server, seen, has_shards=True) as trial:
            run_round(trial, first_views=16, more_views=3)
    assert min(seen["pull", "any"], seen["kept", "any"]) > 50
