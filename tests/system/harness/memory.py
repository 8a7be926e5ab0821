"""How much memory a process holds."""

import re
from pathlib import Path

import pytest

from .process import WEIR

measures_memory = pytest.mark.skipif("sanitized" in str(WEIR), reason="ASan keeps freed memory")


def memory_of(pid, field):
    return int(re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) << 10
