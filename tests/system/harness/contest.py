"""The rules of examples/leaderboard as a plain sequential program, and ballots to try them on."""

import collections
import random

from .process import ROOT

SCRIPT = ROOT / "examples" / "leaderboard" / "leaderboard.sql"
CONTESTANTS = range(1, 13)
TRENDING_VOTES = 100
VOTES_A_ROUND = 1000
QUERIES = {
    "contestants": "SELECT id, votes FROM contestants",
    "votes": "SELECT phone, contestant FROM votes",
    "trends": "SELECT contestant, votes FROM trends",
    "boards": "SELECT board, first, second, third FROM boards",
    "contest": "SELECT season, accepted FROM contest",
}


def _as_texts(rows):
    return {tuple(None if cell is None else str(cell) for cell in row) for row in rows}


def _best_first(counts):
    return sorted(counts, key=lambda contestant: (-counts[contestant], contestant))


def stored_tables(rows_of):
    """What Contest.tables() should equal. `rows_of` answers a query."""
    return {name: _as_texts(rows_of(query)) for name, query in QUERIES.items()}


class Contest:
    def __init__(self):
        self.season = 1
        self.accepted = 0
        self.counts = dict.fromkeys(CONTESTANTS, 0)
        self.votes = {}
        self.recent = collections.deque(maxlen=TRENDING_VOTES)
        self.ranking = []

    def cast(self, phone, contestant):
        """Whether the ballot is accepted."""
        if contestant not in self.counts or phone in self.votes:
            return False
        self.votes[phone] = contestant
        self.counts[contestant] += 1
        self.recent.append(contestant)
        self.ranking = _best_first(self.counts)
        self.accepted += 1
        if self.accepted % VOTES_A_ROUND == 0:
            self._eliminate(self.ranking[-1])
        return True

    def _eliminate(self, lowest):
        del self.counts[lowest]
        self.votes = {phone: choice for phone, choice in self.votes.items() if choice != lowest}
        if len(self.counts) == 1:
            self.season += 1
            self.counts = dict.fromkeys(CONTESTANTS, 0)
            self.votes = {}

    def tables(self):
        trends = collections.Counter(self.recent)
        boards = {"top": self.ranking, "bottom": self.ranking[::-1],
                  "trending": _best_first(trends)}
        tables = {
            "contestants": self.counts.items(),
            "votes": self.votes.items(),
            "trends": [(contestant, trends[contestant]) for contestant in CONTESTANTS],
            "boards": [[name, *ids, None, None, None][:4] for name, ids in boards.items()],
            "contest": [(self.season, self.accepted)],
        }
        return {name: _as_texts(rows) for name, rows in tables.items()}


def ballots(seed, count, phones):
    """Pairs of a phone and a contestant. One in twenty may name someone who is not standing."""
    chance, contest, made = random.Random(seed), Contest(), []
    for _ in range(count):
        choices = range(len(CONTESTANTS) + 2) if chance.random() < 0.05 else list(contest.counts)
        made.append((5_550_000_000 + chance.randrange(phones), chance.choice(choices)))
        contest.cast(*made[-1])
    return made


def after(cast):
    """The contest that these ballots lead to."""
    contest = Contest()
    for ballot in cast:
        contest.cast(*ballot)
    return contest
