"""Every operator's state survives SIGKILL: each script in sql/crash/ gives the same views with its
agent killed after every statement as it does undisturbed."""

import random
import re
from pathlib import Path

import pytest

SCRIPTS = sorted((Path(__file__).parent / "sql" / "crash").glob("*.sql"))


def run_script(weir, script, between):
    for statement in re.split(r";[ \t]*(?:--.*)?\n", script.read_text()):
        if re.sub(r"--.*", "", statement).strip():
            weir.sql(f"{statement};\nFLUSH")
            between()
    views = weir.rows("SELECT name, kind FROM weir.views JOIN weir.shards ON topic = name")
    return {name: weir.rows(f'SELECT * FROM retained("{name}")') if kind == "stream"
            else sorted(weir.rows(f'SELECT * FROM "{name}"'), key=repr) for name, kind in views}


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_views_are_the_same_after_crashes(cluster, script):
    calm = run_script(cluster("a1"), script, lambda: None)
    assert calm and [name for name, rows in calm.items() if not rows] == []

    weir, chance = cluster("a1"), random.Random(script.name)

    def crash():
        # A clean stop writes a checkpoint, so later kills recover from one and from the log.
        weir.agents["a1"].restart(cleanly=chance.random() < 0.4)

    assert run_script(weir, script, crash) == calm
