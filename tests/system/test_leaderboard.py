"""The leaderboard example ends as a sequential model does, whenever it is killed."""

import contextlib
import os
import random
import time

import pytest

from harness import Requests, contest
from harness.demos import demo_steps, table_rows

SEED = int(os.environ.get("WEIR_SEED", random.randrange(1 << 32)))
ROUNDS = int(os.environ.get("WEIR_ROUNDS", 6))
BALLOTS = 14_000
PHONES = 30_000  # so few that many call again, also after their contestant is out
SMALL_FILES = ["--checkpoint-bytes", "16k", "--segment-bytes", "64k"]
STEPS = {"apart": "vote, rank, eliminate", "nested": "TRANSACTION (vote, rank, eliminate)"}


def start(up, steps, recovery):
    weir = up("-f", contest.SCRIPT, *SMALL_FILES)
    weir.sql(f"CREATE OR REPLACE DATAFLOW contest ({STEPS[steps]}) WITH (recovery = '{recovery}')")
    return weir


def send(requests, ballots, first, end, chance):
    """Numbered, and without waiting. Returns where each request ends."""
    ends = []
    while first < end:
        ends.append(min(first + chance.choice([1, 1, 10, 300]), end))
        requests.send({"op": "publish", "topic": "ballots", "producer": "lines", "seq": first + 1,
                       "events": ballots[first:ends[-1]]})
        first = ends[-1]
    return ends


def acknowledge(requests, count):
    for _ in range(count):
        assert requests.receive().get("rejected") == []


def stored_ballots(weir, ballots):
    """How many there are. The tables must be those that they lead to."""
    weir.sql("FLUSH")
    count = weir.value("SELECT count(*) FROM retained(ballots)")
    assert contest.stored_tables(weir.rows) == contest.after(ballots[:count]).tables()
    return count


@pytest.mark.parametrize("recovery", ["strong", "weak"])
@pytest.mark.parametrize("steps", STEPS)
def test_the_tables_equal_the_models_after_kills_at_random_moments(up, steps, recovery):
    print(f"WEIR_SEED={SEED}")
    chance = random.Random(f"{SEED} {steps} {recovery}")
    ballots = contest.ballots(SEED, BALLOTS, PHONES)
    assert contest.after(ballots).season == 2
    weir = start(up, steps, recovery)
    acknowledged = 0
    for end in sorted(chance.sample(range(1, BALLOTS), ROUNDS)):
        with contextlib.closing(Requests(weir.url)) as requests:
            ends = send(requests, ballots, acknowledged, end, chance)
            heard = chance.randint(1, len(ends))
            acknowledge(requests, heard)
            acknowledged = ends[heard - 1]
            time.sleep(chance.uniform(0, 0.02))
            weir.server.kill()
        if chance.random() < 0.3:  # once more, perhaps while it recovers
            weir.server.start()
            time.sleep(chance.uniform(0, 0.1))
        weir.server.restart()
        if chance.random() < 0.5:
            assert acknowledged <= stored_ballots(weir, ballots) <= end

    requests = weir.requests()
    acknowledge(requests, len(send(requests, ballots, acknowledged, BALLOTS, chance)))
    assert stored_ballots(weir, ballots) == BALLOTS
    assert (weir.files("a1") / "checkpoint").exists()
    weir.server.restart()
    assert stored_ballots(weir, ballots) == BALLOTS
    assert weir.rows("SELECT reason FROM retained(weir.rejected)") == []


def test_a_reader_never_sees_a_nested_vote_half_done(up):
    weir, ballots = start(up, "nested", "strong"), contest.ballots(SEED, 3000, PHONES)
    model, states = contest.Contest(), {(0, 0, 0)}
    for ballot in ballots:
        model.cast(*ballot)
        states.add((model.accepted, len(model.votes), sum(model.counts.values())))
    publisher, reader, chance = weir.requests(), weir.requests(), random.Random(SEED)
    sent = accepted = 0
    while accepted < model.accepted:
        send(publisher, ballots, sent, sent := min(sent + 100, len(ballots)), chance)
        (seen,) = reader.query("""SELECT accepted, (SELECT count(*) FROM votes),
                                         (SELECT sum(votes) FROM contestants) FROM contest""")
        assert seen in states, f"WEIR_SEED={SEED}"
        accepted = seen[0]


def test_the_demo_keeps_its_standings_through_a_crash():
    before, after, _, triggers = map(table_rows, demo_steps("leaderboard"))
    assert before == after and sum(row[0].isdecimal() for row in before) == 1 + 10
    assert ["vote", "8000"] in triggers
