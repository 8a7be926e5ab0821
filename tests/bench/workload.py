"""What a benchmark is made of."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Table:
    """A stream if it has a column `ts`, and otherwise a CTable whose first column is its key."""

    name: str
    definition: str

    @property
    def columns(self) -> dict[str, str]:
        return {name: kind for name, kind in map(str.split, self.definition.split(","))}

    def ddl(self, stream_options: str = "") -> str:
        if "ts" in self.columns:
            return (f"CREATE STREAM {self.name} ({self.definition}, "
                    f"WATERMARK FOR ts AS ts - INTERVAL '4 seconds') {stream_options};")
        return f"CREATE CTABLE {self.name} ({self.definition}, PRIMARY KEY ({[*self.columns][0]}));"

    def write(self, data: Path, lines: Iterable[str]) -> None:
        """Writes NAME.csv, unless an earlier run has."""
        path, unfinished = data / f"{self.name}.csv", data / "unfinished"
        if not path.exists():
            data.mkdir(parents=True, exist_ok=True)
            with unfinished.open("w") as file:
                file.write(",".join(self.columns) + "\n")
                file.writelines(lines)
            unfinished.rename(path)


@dataclass(frozen=True)
class Query:
    name: str
    weir: str
    flink: str
    duckdb: str = ""
    kind: str = "STREAM"
    partition_by: str = ""  # if it is written to files

    def ddl(self, name: str, options: str = "") -> str:
        return f"CREATE {self.kind} {name} {options} AS {self.weir};"
