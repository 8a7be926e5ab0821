"""Blocks of free ports on loopback, also when several test runs share the machine."""

import random
import socket
from pathlib import Path

BLOCK = 100
FIRST = 10000


def _bind(port):
    holder = socket.socket()
    try:
        holder.bind(("127.0.0.1", port))
    except OSError:
        holder.close()
        return None
    return holder


def _is_free(port):
    holder = _bind(port)
    if holder:
        holder.close()
    return holder is not None


def _candidates():
    """Outside the ephemeral range, so no outgoing connection takes the port of a killed server."""
    low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    blocks = [first for first in range(FIRST, 65536 - BLOCK, BLOCK)
              if first + BLOCK <= low or first > high]
    # Not the module's generator, which tests seed.
    random.SystemRandom().shuffle(blocks)
    return blocks


class Ports:
    """`first` and the 98 ports after it. Binding the block's last port keeps other runs out."""

    def __init__(self):
        for self.first in _candidates():
            self._claim = _bind(self.first + BLOCK - 1)
            if self._claim and all(map(_is_free, range(self.first, self.first + BLOCK - 1))):
                return
            self.close()
        raise RuntimeError("no block of ports outside the ephemeral range is free")

    def close(self):
        if self._claim:
            self._claim.close()
