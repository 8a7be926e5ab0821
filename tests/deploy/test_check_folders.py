import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "deploy" / "check_folders.py"


def check(root, path, line):
    source = root / path
    source.parent.mkdir(parents=True)
    source.write_text(f"#include <stdio.h>\n{line}\n")
    return subprocess.run([sys.executable, SCRIPT, root], capture_output=True, text=True)


@pytest.mark.parametrize("path, line", [
    ("sql/parse/a.c", '#include "sql/plan/plan.h"'),
    ("broker/a.h", '#include "sql/ddl.h"'),
    ("cli/a.c", '#include "agent/agent.h"'),
    ("base/a.cc", "#include <sys/stat.h>"),
])
def test_a_folder_may_use_itself_the_system_and_what_lies_below_it(tmp_path, path, line):
    result = check(tmp_path, path, line)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("path, line, reason", [
    ("sql/parse/a.c", '#include "topics/frame.h"', "sql/ may not use topics/"),
    ("agent/a.h", "#  include <broker/broker.h>", "agent/ may not use broker/"),
    ("cli/a.c", '#include "tests/support/base/unit.h"', "cli/ may not use tests/"),
    ("base/a.c", '#include "base/../sql/ddl.h"', "from the top of the tree"),
    ("base/a.c", '#include "error.h"', "from the top of the tree"),
])
def test_any_other_include_is_named_with_its_line(tmp_path, path, line, reason):
    result = check(tmp_path, path, line)
    assert result.returncode == 1
    assert result.stderr.startswith(f"{path}:2: ") and reason in result.stderr
