"""A Redis of our own under load, on the loopback interface, and what profiling it costs."""

import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from profilers import Command, start
from trials import output_of


@contextmanager
def running(command: Command) -> Iterator[subprocess.Popen[bytes]]:
    with start(command) as process:
        try:
            yield process
            if process.poll() is not None:
                sys.exit(f"{command[0]} ended early:\n{Path('log').read_text()}")
        finally:
            process.terminate()


def cpu_so_far(pid: int) -> float:
    """Seconds, from the process's CPU clock, which is finer than /proc's."""
    return time.clock_gettime(~pid << 3 | 2)


@dataclass(frozen=True)
class Redis:
    pid: int
    port: str

    def requests(self) -> int:
        stats = output_of("redis-cli", "-p", self.port, "info", "stats")
        return int(re.findall(r"total_commands_processed:(\d+)", stats)[0])

    def cpu_per_request(self, seconds: float) -> float:
        cpu, requests = cpu_so_far(self.pid), self.requests()
        time.sleep(seconds)
        return (cpu_so_far(self.pid) - cpu) / (self.requests() - requests)


@contextmanager
def loaded_redis() -> Iterator[Redis]:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = str(unused.getsockname()[1])
    with running(["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "",
                  "--logfile", "/dev/stderr"]) as server:
        while server.poll() is None and "Ready to accept" not in Path("log").read_text():
            time.sleep(0.05)
        if server.poll() is not None:
            sys.exit(f"redis-server failed:\n{Path('log').read_text()}")
        with running(["redis-benchmark", "-p", port, "-q", "-l", "-P", "16", "-r", "100000",
                      "-n", "20000", "-t", "set,get,incr,hset,zadd"]):
            time.sleep(3)
            yield Redis(server.pid, port)
