"""`weir cluster` on a file that a test writes, and what its status shows."""

import subprocess
from pathlib import Path

from .process import TIMEOUT_S, WEIR, run

# In the place of ssh: each host is a directory beside this script, and is down while it is missing.
LOCAL_SHELL = """#!/bin/sh
cd "$(dirname "$0")/$1" 2>/dev/null || { echo "no route to $1" >&2; exit 255; }
echo "Welcome to $1"
exec sh -c "$2"
"""
# Roles outlive whoever starts them. This stops them when its input ends, even if the run is killed.
JANITOR = """read _
for home in "$1"/*/*/; do
    for role in broker agent replicate; do
        [ ! -e "$home/bin" ] || (cd "$home" && "$2" host stop $role --timeout 5) &
    done
done
wait
"""


def parse_status(table):
    """The rows of `weir cluster status`, by name and role."""
    heading, *rows = ([cell.strip() for cell in line.split("|")]
                      for line in table.splitlines() if "|" in line)
    return {(row[0], row[1]): dict(zip(heading, row)) for row in rows}


class LocalCluster:
    """Hosts that are directories, with ports of their own on loopback. It needs no root."""

    def __init__(self, deployment):
        self.deployment = deployment
        self.directory = deployment.directory
        self.file = self.directory / "test.cluster"
        self.keys = self.directory / "test.keys"
        self.shell = self.directory / "shell"
        self.shell.write_text(LOCAL_SHELL)
        self.shell.chmod(0o755)
        self._janitor = subprocess.Popen(["sh", "-c", JANITOR, "sh", self.directory, WEIR],
                                         stdin=subprocess.PIPE, start_new_session=True)

    def write(self, for_all="", **hosts):
        """Each keyword is a host, with its lines."""
        text = f"ssh = {self.shell}\n{for_all}\n"
        for name, lines in hosts.items():
            if name not in self.deployment.names:
                self.deployment.names.append(name)
                (self.directory / name).mkdir()
            text += f"[{name}]\naddress = 127.0.0.1\nport = {self.port(name)}\n{lines}\n"
        self.file.write_text(text)
        return self

    def port(self, name):
        return self.deployment.at(name).port

    def home(self, name):
        return self.directory / name / "weir-cluster"

    def run(self, action, *args, **options):
        return run("cluster", action, self.file, *args, **options)

    def status(self, status=0):
        return parse_status(self.run("status", status=status).stdout)

    def pids(self):
        return {role: row["pid"] for role, row in self.status().items()}

    def sql(self, script, name="a1"):
        keys = ["--keys", self.keys] if self.keys.exists() else []
        return self.deployment.at(name).sql(script, "--format", "csv", *keys).stdout.split()[1:]

    def processes(self):
        """Those that run in a host's directory."""
        found = []
        for link in Path("/proc").glob("[0-9]*/cwd"):
            try:
                if link.readlink().is_relative_to(self.directory):
                    found.append(int(link.parent.name))
            except OSError:
                pass
        return found

    def close(self):
        self._janitor.communicate(timeout=TIMEOUT_S)
        logs = {log: log.read_text() for log in self.directory.glob("*/*/*.log")}
        for log, text in logs.items():
            print(f"--- {log}\n{text[-2000:]}")
        # A keeper starts a role again, so nothing else would tell.
        assert [log for log, text in logs.items() if "Sanitizer" in text] == []
