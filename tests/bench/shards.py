"""Measures how agents share a job, and what that costs in all. See docs/benchmarks.md."""

import statistics
import sys
from dataclasses import dataclass

import engines
from engines import Bench, judged, run
from four_queries_workload import QUERIES, TABLES, write_input

AGENTS = [1, 2, 4]


@dataclass(frozen=True)
class Case:
    title: str
    query: str
    shard_by: str
    target: float  # the most that four agents may cost, as a multiple of one


CASES = [
    Case("tumble, on the shard key", "tumble", "auction", 1.3),
    Case("join, on the shard key", "join", "auction", 1.3),
    Case("tumble, reshuffled", "tumble", "bidder", 2.0),
    Case("join, reshuffled", "join", "bidder", 2.0),
]


@dataclass
class Load:
    agent_seconds: list[float]
    other_seconds: float  # of the clients and the broker
    answer: list[str]

    @property
    def seconds(self) -> float:
        return sum(self.agent_seconds) + self.other_seconds


def script_for(case: Case, agents: int) -> str:
    """One agent has no shards, so it pays for none."""
    bids, dimension = TABLES
    query = next(each for each in QUERIES if each.name == case.query)
    if agents == 1:
        return bids.ddl() + dimension.ddl() + query.ddl("answer")
    return (bids.ddl(f"WITH (shards = {agents}, shard_by = '{case.shard_by}')")
            + dimension.ddl().replace(";", f" WITH (shards = {agents});") + query.ddl("answer"))


def load_once(bench: Bench, case: Case, agents: int, wants_answer: bool) -> Load:
    weir = bench.build / "weir"
    with engines.weir_up(bench, f"--agents={agents}") as server:
        url = f"--url={server.url}"

        def rows(query: str) -> list[str]:
            return run(weir, "sql", url, "--format=csv", "-c", query).splitlines()[1:]
        run(weir, "sql", url, "-c", script_for(case, agents))
        pids = [int(pid) for pid in rows("SELECT pid FROM weir.agents ORDER BY name")]
        with open(f"/proc/{server.pid}/task/{server.pid}/children") as children:
            pids += [pid for pid in map(int, children.read().split()) if pid not in pids]
        steps: list[list[object]] = [["pub", "bid", bench.data / "bid.csv", "--close-windows"],
                                     ["sql", "-c", "FLUSH"]]
        if case.query == "join":
            steps.insert(0, ["pub", "dim", bench.data / "dim.csv"])
        before = [engines.cpu_seconds_of(pid) for pid in pids]
        clients = sum(engines.run_measured(bench, weir, *step, url)[0] for step in steps)
        spent = [engines.cpu_seconds_of(pid) - start for pid, start in zip(pids, before)]
        answer = sorted(rows("SELECT * FROM retained(answer)")) if wants_answer else []
    return Load(spent[:agents], clients + sum(spent[agents:]), answer)


def measure(bench: Bench, case: Case) -> dict[int, Load]:
    """The median load for each number of agents. They take turns, so that noise hits all alike."""
    print(case.title, file=sys.stderr, flush=True)
    turns = [{agents: load_once(bench, case, agents, turn == 0) for agents in AGENTS}
             for turn in range(bench.repetitions)]
    expected = turns[0][1].answer
    if not expected or any(load.answer != expected for load in turns[0].values()):
        raise SystemExit(f"{case.title}: the answers differ")
    middles = {agents: statistics.median_low(turn[agents].seconds for turn in turns)
               for agents in AGENTS}
    return {agents: next(turn[agents] for turn in turns if turn[agents].seconds == middle)
            for agents, middle in middles.items()}


def print_case(case: Case, loads: dict[int, Load], events: int) -> None:
    for agents, load in loads.items():
        ratio = load.seconds / loads[1].seconds
        shares = ", ".join(f"{own / sum(load.agent_seconds):.0%}" for own in load.agent_seconds)
        print(f"| {case.title if agents == 1 else '':<24} | {agents} | {shares:<18} | "
              f"{load.seconds / events * 1e9:4.0f} | "
              f"{judged(f'{ratio:.2f}x', agents < AGENTS[-1] or ratio <= case.target)} |")


def main() -> None:
    queries = [query for query in QUERIES if query.name in {case.query for case in CASES}]
    parser = engines.command_line(__doc__, queries, ["Weir"], 5_000_000)
    parser.set_defaults(repetitions=5)
    given = parser.parse_args()
    bench = engines.prepare(given, "bids", TABLES)
    write_input(bench.data, given.events)
    results = {case: measure(bench, case) for case in CASES
               if not given.query or case.query in given.query}
    print(f"\n{engines.describe_run(given.events)} All answers agree.\n")
    print("| Query | Agents | Share of the agents' CPU | CPU ns an event | Against one agent |")
    print("|---|--:|---|--:|--:|")
    for case, loads in results.items():
        print_case(case, loads, given.events)


if __name__ == "__main__":
    main()
