"""Running errbar and its peers on a command, and measuring what that costs."""

import os
import random
import re
import resource
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from trials import SCRIPTS, output_of

Command = list[str]
WORKLOADS = SCRIPTS / "workloads"
# c++2b is C++23, as clang 14 spells it too.
COMPILE = ["-std=c++2b", "-O2", "-c", str(WORKLOADS / "containers.cc"), "-o", "/dev/null"]


@dataclass(frozen=True)
class Profiler:
    name: str
    record: Command  # the command to profile follows
    afterwards: Command | None = None  # what turns the recording into names

    def with_options(self, *options: str) -> "Profiler":
        return Profiler(self.name, [*self.record[:-1], *options, "--"], self.afterwards)


@dataclass(frozen=True)
class Cost:
    own_cpu: float  # seconds of user and system time, less the command's
    command_cpu: float
    command_elapsed: float
    wait: float  # from the command's end to the output


NOBODY = Profiler("no profiler", [])
PERF_RECORD = ["perf", "record", "-q", "-N", "-o", "perf.data"]
PERF = Profiler("perf", [*PERF_RECORD, "-F", "1000", "--call-graph", "dwarf,65528", "--"],
                ["perf", "script", "-i", "perf.data", "--no-inline"])
BARE_TIMER = Profiler("a bare timer", [*PERF_RECORD, "-e", "cpu-clock", "-F", "1000", "--"])
PERF_AT_SWITCHES = Profiler("perf", [*PERF_RECORD, "-e", "context-switches", "-c", "1",
                                     "--call-graph", "dwarf", "--"])
SAMPLY = Profiler("samply", ["samply", "record", "--save-only", "--unstable-presymbolicate",
                             "-o", "samply.json.gz", "--"])
HEAPTRACK = Profiler("heaptrack", ["heaptrack", "-o", "heaptrack"])


def errbar_at(path: str) -> Profiler:
    return Profiler("errbar", [path, "-q", "-o", "errbar.folded", "--"])


def usable_peers() -> list[Profiler]:
    peers = [peer for peer in (SAMPLY, PERF, HEAPTRACK) if shutil.which(peer.name)]
    for peer in (SAMPLY, PERF, HEAPTRACK):
        if peer not in peers:
            print(f"Leaving out {peer.name}: it is not on the PATH.", file=sys.stderr)
    if SAMPLY in peers and int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 1:
        print("Leaving out samply: it needs kernel.perf_event_paranoid at 1 or lower.",
              file=sys.stderr)
        peers.remove(SAMPLY)
    return peers


def built(name: str) -> str:
    """A C workload, compiled into the current folder."""
    if not Path(name).exists():
        output_of("gcc", "-O2", "-g", "-pthread", WORKLOADS / f"{name}.c", "-o", name)
    return str(Path(name).resolve())


def write_folded(path: str, lines: int, seed: int) -> None:
    """Distinct stacks of about 30 frames, from 5,000 functions."""
    draw = random.Random(seed)
    with open(path, "w") as folded:
        stack: list[str] = []
        for _ in range(lines):
            del stack[max(0, len(stack) - draw.randint(1, 4)):]
            stack += [f"module::function_{draw.randrange(5000)}"
                      for _ in range(draw.randint(1, max(1, (40 - len(stack)) // 5)))]
            print(";".join(stack), draw.randint(1, 9), file=folded)


def start(command: Command) -> subprocess.Popen[bytes]:
    with open("log", "wb") as log:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                                stderr=log)


def usage_of(command: Command) -> resource.struct_rusage:
    process = start(command)
    usage: resource.struct_rusage
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if status:
        sys.exit(f"{shlex.join(command)} failed:\n{Path('log').read_text()}")
    return usage


def cpu_of(command: Command) -> float:
    usage = usage_of(command)
    return usage.ru_utime + usage.ru_stime


def elapsed_of(*commands: Command | None) -> float:
    began = time.monotonic()
    for command in filter(None, commands):
        cpu_of(command)
    return time.monotonic() - began


def measure(profiler: Profiler, command: Command) -> Cost:
    timed = built("timed")
    began = time.monotonic()
    cpu = cpu_of([*profiler.record, timed, "times", *command])
    cpu += cpu_of(profiler.afterwards) if profiler.afterwards else 0
    done = time.monotonic()
    command_cpu, command_end = map(float, Path("times").read_text().split())
    for stale in ("perf.data", "perf.data.old"):
        Path(stale).unlink(missing_ok=True)
    return Cost(cpu - command_cpu, command_cpu, command_end - began, done - command_end)


def peak_memory(profiler: Profiler, command: Command) -> float:
    """Resident bytes at their highest, with mapped files and without the rings."""
    process = start([*profiler.record, *command])
    peak = rings = 0
    next_look_at_rings = 0.0
    while process.poll() is None:
        try:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
            if time.monotonic() > next_look_at_rings:
                next_look_at_rings = time.monotonic() + 0.5
                maps = Path(f"/proc/{process.pid}/smaps").read_text()
                resident = re.findall(r"\[perf_event\].*?\nRss:\s*(\d+)", maps, re.DOTALL)
                rings = max(rings, sum(map(int, resident)))
        except OSError:
            break
        time.sleep(0.001)
    process.wait()
    return (peak - rings) * 1024
