"""Runs Nexmark in Weir and in Flink, and compares their answers. See docs/benchmarks.md."""

import statistics
import subprocess
import sys
from collections.abc import Iterator

import engines
from engines import Bench, Outcome, judged
from nexmark_queries import QUERIES, SIDE_ROWS, TABLES, WINDOWED
from workload import Query

STREAMS = TABLES[:3]
LEAST_MEAN_RATIO, LEAST_RATIO = 8, 3
SLICE_EVENTS = 500_000
MEMORY_SAMPLES, FLAT_GROWTH = 10, 1.1

# As in the Nexmark suite that Flink's authors publish.
FLINK_SETTINGS = {"table.exec.mini-batch.enabled": "true",
                  "table.exec.mini-batch.allow-latency": "2s",
                  "table.exec.mini-batch.size": "50000"}


def generator(bench: Bench, stream: str, first: int, count: int) -> "subprocess.Popen[str]":
    return subprocess.Popen([bench.build / "bench/nexmark_events", stream, str(first), str(count)],
                            stdout=subprocess.PIPE, text=True)


def generated(bench: Bench, stream: str, events: int) -> Iterator[str]:
    with generator(bench, stream, 0, events) as process:
        assert process.stdout
        process.stdout.readline()
        yield from process.stdout


def write_input(bench: Bench, events: int) -> None:
    for stream in STREAMS:
        stream.write(bench.data, generated(bench, stream.name, events))
    TABLES[3].write(bench.data, (f"{key},label {key}\n" for key in range(SIDE_ROWS)))


def check(bench: Bench, query: Query, ours: Outcome, theirs: Outcome) -> None:
    if query.name == "q12":  # its windows depend on the clock, but what they add up to does not
        engines.check_agreement(bench, query.name, "SELECT bidder, count(*) FROM bid GROUP BY 1",
                                f"SELECT bidder, sum(bids) FROM ({ours.answer}) GROUP BY 1")
    else:
        engines.check_agreement(bench, query.name, ours.answer, theirs.answer)


def compare(bench: Bench, queries: list[Query], events: int, with_flink: bool) -> None:
    print("Flink" if with_flink else "Weir alone: no answer is checked", file=sys.stderr)
    peers = engines.flink(bench, queries, "memory", FLINK_SETTINGS) if with_flink else []
    print(f"\n{engines.describe_run(events)} Million events per CPU-second:\n")
    print("| Query | Weir | Flink | Ratio |\n|---|--:|--:|--:|")
    ratios = []
    for number, query in enumerate(queries):
        ours = engines.weir_operators(bench, query)
        cells = [query.name, f"{events / ours.cpu_seconds / 1e6:.1f}"]
        if peers:
            check(bench, query, ours, peers[number])
            ratios.append(peers[number].cpu_seconds / ours.cpu_seconds)
            cells += [f"{events / peers[number].cpu_seconds / 1e6:.2f}",
                      judged(f"{ratios[-1]:.1f}x", ratios[-1] >= LEAST_RATIO)]
        print(f"| {' | '.join(cells)} |", flush=True)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"\nAll answers agree. The geometric mean is "
              f"{judged(f'{mean:.1f}x', mean >= LEAST_MEAN_RATIO)}.")


def measure_memory(bench: Bench, events: int) -> None:
    """The windowed queries together in `weir up`, with the three streams taking turns."""
    weir, kept = bench.build / "weir", "WITH (retention_bytes = '64MB')"
    script = [stream.ddl(kept) for stream in STREAMS]
    script += [query.ddl(query.name, kept) for query in QUERIES if query.name in WINDOWED]
    peaks: dict[int, float] = {}
    print(f"\nWith {', '.join(WINDOWED)} at once:\n")
    print("| Events | The views' state | Peak of `weir up` |\n|--:|--:|--:|")
    with engines.weir_up(bench) as server:
        engines.run(weir, "sql", "--url", server.url, "-c", "".join(script))
        for first in range(0, events, SLICE_EVENTS):
            for stream in STREAMS:
                with generator(bench, stream.name, first, SLICE_EVENTS) as source:
                    subprocess.run([weir, "pub", stream.name, "--format=csv", "--url", server.url],
                                   stdin=source.stdout, stderr=subprocess.DEVNULL, check=True)
            done = first + SLICE_EVENTS
            if done * MEMORY_SAMPLES // events > len(peaks):
                state = engines.run(weir, "sql", "--url", server.url, "--format=csv", "-c",
                                    "SELECT sum(state_bytes) FROM weir.views").split()[1]
                peaks[done] = server.megabytes("VmHWM")
                print(f"| {done:,} | {int(state) / 2**20:.0f} MB | {peaks[done]:.0f} MB |")
    growth = peaks[max(peaks)] / peaks[min(peaks)]
    print(f"\nThe peak grows {judged(f'{growth:.2f}x', growth <= FLAT_GROWTH)}.")


def main() -> None:
    parser = engines.command_line(__doc__, QUERIES, ["Weir", "Flink"], 2_000_000)
    parser.add_argument("--memory-events", type=int, default=100_000_000)
    parser.set_defaults(repetitions=1)
    given = parser.parse_args()
    bench = engines.prepare(given, "nexmark", TABLES)
    write_input(bench, given.events)
    queries = [query for query in QUERIES if not given.query or query.name in given.query]
    compare(bench, queries, given.events, not given.engine or "Flink" in given.engine)
    if given.memory_events:
        measure_memory(bench, given.memory_events)


if __name__ == "__main__":
    main()
