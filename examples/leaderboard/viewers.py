#!/usr/bin/python3
"""Prints the ballots of a simulated audience, as CSV: viewers.py COUNT.

Some contestants are better liked than others. Viewers call more than once, and go on calling for
contestants who are out.
"""

import random
import sys

CONTESTANTS = range(1, 13)
PHONES = range(5_550_000_000, 5_550_100_000)


def main(count: int) -> None:
    appeal = [random.uniform(1, 3) for _ in CONTESTANTS]
    print("phone,contestant")
    for contestant in random.choices(CONTESTANTS, appeal, k=count):
        print(f"{random.choice(PHONES)},{contestant}")


if __name__ == "__main__":
    if len(sys.argv) != 2 or not sys.argv[1].isdecimal():
        sys.exit(__doc__)
    main(int(sys.argv[1]))
