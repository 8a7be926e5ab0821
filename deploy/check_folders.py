"""Checks that each folder includes headers only from the folders that it may use."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

MAY_USE: dict[str, set[str]] = {
    "base": set(),
    "topics": {"base"},
    "cached_table": {"base", "topics"},
    "sql": {"base"},
    "broker": {"base", "topics", "sql"},
    "client": {"base", "topics"},
    "agent": {"base", "topics", "cached_table", "sql", "client"},
    "replication": {"base", "topics", "client"},
    "deploy": {"base", "client"},
}
MAY_USE["cli"] = set(MAY_USE)

INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)[">]')


def fault(folder: str, header: str, quoted: bool) -> str | None:
    """What is wrong with a file of `folder` including `header`, if anything."""
    parts = header.split("/")
    is_ours = parts[0] in MAY_USE or parts[0] == "tests"
    if ".." in parts or (quoted and not is_ours):
        return f'name {header} from the top of the tree, as "folder/name.h"'
    if is_ours and parts[0] != folder and parts[0] not in MAY_USE[folder]:
        return f"{folder}/ may not use {parts[0]}/"
    return None


def faults(root: Path) -> Iterator[str]:
    for folder in MAY_USE:
        for path in sorted((root / folder).rglob("*")):
            if path.suffix not in (".c", ".cc", ".h"):
                continue
            for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
                found = INCLUDE.match(line)
                if found and (reason := fault(folder, found[2], found[1] == '"')):
                    yield f"{path.relative_to(root)}:{number}: {reason}"


def main() -> int:
    found = list(faults(Path(sys.argv[1] if len(sys.argv) > 1 else ".")))
    for line in found:
        print(line, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
