"""Running an example's demo.sh."""

import contextlib
import subprocess

from .ports import Ports
from .process import ROOT, TIMEOUT_S, WEIR, environment


def demo_steps(example, *args):
    """What each step printed, its heading first. The demo must succeed."""
    with contextlib.closing(Ports()) as ports:
        done = subprocess.run([ROOT / "examples" / example / "demo.sh", WEIR.parent, *args],
                              env=environment({"WEIR_PORT": str(ports.first)}), text=True,
                              stdin=subprocess.DEVNULL, capture_output=True,
                              timeout=2 * TIMEOUT_S, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.split("\n== ")[1:]


def table_rows(step):
    """The cells of each line of the tables in a step, headers too."""
    return [[cell.strip() for cell in line.split("|")] for line in step.splitlines() if "|" in line]
