"""Running the `weir` command, to its end or in the background."""

import ctypes
import os
import signal
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
WEIR = Path(os.environ.get("WEIR", ROOT / "build" / "weir")).resolve()
# Only a failing test waits this long.
TIMEOUT_S = float(os.environ.get("WEIR_TEST_TIMEOUT", 60))

PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl


def die_with_parent():
    """For `preexec_fn`, so that nothing outlives a test run that is killed."""
    _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def wait_until(condition, what=None, timeout=TIMEOUT_S):
    """Returns the condition's first true result. `what` may be a function that gives a text."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (result := condition()):
        if time.monotonic() > deadline:
            what = what() if callable(what) else what or "a condition"
            raise AssertionError(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(2 * pause, 0.05)
    return result


def environment(extra):
    """Without the cluster and the login of whoever runs the tests."""
    inherited = {name: text for name, text in os.environ.items()
                 if name not in ("WEIR_URL", "WEIR_KEYS", "WEIR_USER", "WEIR_PASSWORD")}
    return inherited | (extra or {})


def run(*args, input="", status=0, env=None, cwd=None, binary=False, timeout=TIMEOUT_S, prefix=()):
    """Runs `weir ARGS` to its end, and checks its exit status unless `status` is None.

    `input` is text or bytes. The result's stderr is text, and so is its stdout unless `binary`.
    """
    done = subprocess.run(
        [*prefix, WEIR, *map(str, args)],
        input=input.encode() if isinstance(input, str) else input,
        capture_output=True, env=environment(env), cwd=cwd, timeout=timeout, check=False)
    done.stderr = done.stderr.decode(errors="replace")
    if not binary:
        done.stdout = done.stdout.decode()
    assert status in (None, done.returncode), \
        f"weir {' '.join(map(str, args))[:500]} exited with {done.returncode}:\n{done.stderr}"
    return done


class Process:
    """`weir ARGS` in the background. Its output goes to files, so it never waits for a reader.

    It can be started again with the same arguments. `stdout` and `stderr` are of the latest run.
    """

    def __init__(self, log, *args, env=None, stdin=subprocess.DEVNULL, program=WEIR):
        self.log = Path(log)
        self.args = [str(program), *map(str, args)]
        self.env = env
        self.stdin = stdin
        self.popen = None
        self.runs = 0

    def _path(self, suffix, run_number=None):
        return self.log.with_name(f"{self.log.name}.{run_number or self.runs}.{suffix}")

    def start(self):
        assert not self.is_running, f"{self.log.name} is running already"
        self.runs += 1
        with open(self._path("out"), "wb") as out, open(self._path("err"), "wb") as err:
            self.popen = subprocess.Popen(
                self.args, stdin=self.stdin, stdout=out, stderr=err, env=environment(self.env),
                preexec_fn=die_with_parent)
        return self

    @property
    def pid(self):
        return self.popen.pid

    @property
    def is_running(self):
        return self.popen is not None and self.popen.poll() is None

    @property
    def stdout_bytes(self):
        return self._path("out").read_bytes()

    @property
    def stdout(self):
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self):
        return self._path("err").read_text(errors="replace")

    @property
    def all_stderr(self):
        """Of every run."""
        return "".join(self._path("err", number).read_text(errors="replace")
                       for number in range(1, self.runs + 1))

    @property
    def lines(self):
        """The whole lines of standard output so far."""
        return self.stdout.split("\n")[:-1]

    def wait_for(self, condition, what):
        """wait_until(), which fails at once if the process ends first."""
        def check():
            was_running = self.is_running
            result = condition()
            assert result or was_running, \
                f"{self.log.name} exited with {self.popen.returncode} before {what}:\n{self.stderr}"
            return result
        return wait_until(check, lambda: f"{what} from {self.log.name}:\n{self.stderr}")

    def wait_ready(self):
        self.wait_for(lambda: any(line.startswith("ready") for line in self.lines), "`ready`")
        return self

    def wait_for_stderr(self, text):
        self.wait_for(lambda: text in self.stderr, repr(text))
        return self

    def wait_for_lines(self, count):
        self.wait_for(lambda: len(self.lines) >= count, f"{count} lines")
        return self.lines

    def wait(self, status=0, timeout=TIMEOUT_S):
        """Waits for the end, and checks the exit status unless `status` is None."""
        code = self.popen.wait(timeout)
        assert status in (None, code), f"{self.log.name} exited with {code}:\n{self.stderr}"
        return code

    def stop(self, status=0, how=signal.SIGTERM):
        self.popen.send_signal(how)
        return self.wait(status)

    def kill(self):
        if self.popen:
            self.stop(None, signal.SIGKILL)

    def pause(self):
        self.popen.send_signal(signal.SIGSTOP)

    def resume(self):
        self.popen.send_signal(signal.SIGCONT)

    def restart(self, cleanly=False):
        """SIGKILL, or else a clean stop; then starts it and waits for `ready`."""
        if cleanly:
            self.stop()
        self.kill()
        return self.start().wait_ready()
