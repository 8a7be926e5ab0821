#!/usr/bin/python3
"""Writes a day of a brokerage's files: files.py DIRECTORY TRADES_A_FILE.

The same trades are always written. Each file of trades ends with some that are wrong.
"""

import csv
import json
import random
import sys
from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

DAY = date(2025, 3, 14)
SECURITIES = {101: ("ACME", "Acme Tools"), 102: ("BOLT", "Bolt Motors"),
              103: ("CRUX", "Crux Mining, Inc."), 104: ("DUNE", "Dune Resorts")}
OPEN_ACCOUNTS = range(1001, 1050)
HEADER = ["Reference", "Status", "Account", "Symbol", "Side", "Quantity", "Price", "Trade Date"]


class Trade(NamedTuple):
    reference: str
    account: str
    symbol: str
    shares: int  # negative for a sale
    price: Decimal


def trades(office: str, count: int) -> list[Trade]:
    dice = random.Random(office)
    return [Trade(f"{office}-{number}", f"AC-{dice.choice(OPEN_ACCOUNTS)}",
                  dice.choice(list(SECURITIES.values()))[0],
                  dice.choice([1, -1]) * dice.randint(1, 500),
                  Decimal(dice.randint(500, 250_000)).scaleb(-2))
            for number in range(1, count + 1)]


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines))


def write_masters(directory: Path) -> None:
    """Fixed-width. One file is whole, and the other was cut short on its way."""
    def record(action: str, key: int, symbol: str, name: str) -> str:
        return f"{action}{key:06}{symbol:<6}{name:<30}"

    records = [record("ADD", 100, "GONE", "Gone Airways"), record("ADD", 101, "ACM", "Acme"),
               *(record("SET", key, *security) for key, security in SECURITIES.items()),
               record("DEL", 100, "", "")]
    write_lines(directory / "master.txt", [*records, f"END{len(records):06}"])
    write_lines(directory / "master_cut.txt", [record("DEL", key, "", "") for key in (101, 102)])


def write_chicago(path: Path, count: int) -> None:
    """Commas, the month first, and careless typing. It corrects its first trade, cancels its
    second, and has a closed account, a delisted security and a quantity that is no number."""
    def row(trade: Trade, status: str = "New") -> list[object]:
        return [trade.reference, status, trade.account.lower(), f" {trade.symbol} ",
                "B" if trade.shares > 0 else "S", abs(trade.shares), f"{trade.price:,}",
                f"{DAY:%m/%d/%Y}"]

    first, second, *_ = made = trades("CHI", count)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([
            HEADER, *map(row, made),
            row(first._replace(price=Decimal("99.99")), "Corrected"),
            [second.reference, "Cancelled", *[""] * 6],
            row(first._replace(reference="CHI-closed", account="AC-1050")),
            row(first._replace(reference="CHI-delisted", symbol="GONE")),
            ["CHI-typo", "New", "AC-1001", "ACME", "B", "1O0", "10.00", f"{DAY:%m/%d/%Y}"]])


def write_frankfurt(path: Path, count: int) -> None:
    """A spreadsheet's export: UTF-16, a title, semicolons, decimal commas and the day first. One
    trade is neither a buy nor a sale."""
    def row(trade: Trade, side: str = "") -> list[object]:
        return [trade.reference, "new", trade.account, trade.symbol,
                side or ("Kauf" if trade.shares > 0 else "Verkauf"), abs(trade.shares),
                str(trade.price).replace(".", ","), f"{DAY:%d.%m.%Y}"]

    made = trades("FRA", count)
    with path.open("w", newline="", encoding="utf-16") as file:
        csv.writer(file, delimiter=";").writerows([
            ["Geschäfte des Tages"], HEADER, *map(row, made),
            row(made[0]._replace(reference="FRA-loan"), "Leihe")])


def write_web(path: Path, count: int) -> None:
    """JSON lines, with prices in cents and events that are no trades. One trade has no shares."""
    def execution(trade: Trade) -> dict[str, object]:
        ticket = {"account": trade.account, "symbol": trade.symbol.lower(),
                  "side": "buy" if trade.shares > 0 else "sell", "quantity": abs(trade.shares),
                  "cents": int(trade.price * 100)}
        return {"id": trade.reference, "type": "execution", "at": f"{DAY}T15:00:00Z",
                "ticket": ticket}

    made = trades("WEB", count)
    write_lines(path, map(json.dumps, [
        {"id": "WEB-visit", "type": "login", "at": f"{DAY}T14:00:00Z"}, *map(execution, made),
        execution(made[0]._replace(reference="WEB-empty", shares=0))]))


def main(directory: Path, count: int) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    write_masters(directory)
    write_chicago(directory / "chicago.csv", count)
    write_frankfurt(directory / "frankfurt.csv", count)
    write_web(directory / "web.jsonl", count)


if __name__ == "__main__":
    if len(sys.argv) != 3 or not sys.argv[2].isdecimal() or int(sys.argv[2]) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), int(sys.argv[2]))
