"""`weir` on a pseudo-terminal of its own, as a person would run it."""

import contextlib
import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios

from .process import TIMEOUT_S, WEIR, die_with_parent, wait_until


def _take_terminal():
    die_with_parent()
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


class Terminal:
    """Ctrl-C that is typed becomes SIGINT. `screen` has the bytes not yet taken by expect()."""

    def __init__(self, *args, env):
        self._outer, inner = pty.openpty()
        fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
        self.popen = subprocess.Popen(
            [WEIR, *map(str, args)], stdin=inner, stdout=inner, stderr=inner,
            env={"TERM": "dumb", "LANG": "C.UTF-8", **env}, start_new_session=True,
            preexec_fn=_take_terminal)
        os.close(inner)
        self.screen = b""

    def close(self):
        self.popen.kill()
        self.popen.wait()
        os.close(self._outer)

    def _read(self):
        with contextlib.suppress(OSError):  # the program has ended
            while select.select([self._outer], [], [], 0)[0]:
                self.screen += os.read(self._outer, 65536)

    def type(self, keys):
        os.write(self._outer, keys.encode())

    def wait_for_output(self, text):
        """Reads little beyond the text, so that a program with much more to write is held up."""
        def has_come():
            if select.select([self._outer], [], [], 0)[0]:
                self.screen += os.read(self._outer, 4096)
            return text.encode() in self.screen
        wait_until(has_come, lambda: f"{text} in {self.screen!r}")

    def expect(self, *texts):
        """Waits for the texts, in order, and takes and returns all up to the end of the last."""
        pattern = re.compile(b".*?".join(re.escape(text.encode()) for text in texts), re.DOTALL)

        def has_come():
            self._read()
            return pattern.search(self.screen)
        end = wait_until(has_come, lambda: f"{texts} in {self.screen!r}").end()
        taken, self.screen = self.screen[:end], self.screen[end:]
        return taken.decode().replace("\r\n", "\n")

    def finish(self, status=0):
        """Waits for the end, and returns the rest of what was shown."""
        def has_ended():
            self._read()
            return self.popen.poll() is not None
        wait_until(has_ended, lambda: f"the end, after {self.screen!r}", TIMEOUT_S)
        self._read()
        assert self.popen.returncode == status, self.screen
        return self.screen.decode().replace("\r\n", "\n")
