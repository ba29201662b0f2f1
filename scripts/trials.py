"""What all the scripts that measure errbar share."""

import argparse
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent


def option_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--errbar", default=str(SCRIPTS.parent / "build/errbar"),
                        type=lambda name: os.path.abspath(shutil.which(name) or name),
                        help="the program to measure (default: this checkout's)")
    return parser


def output_of(*command: str | Path) -> str:
    """Runs a command and returns its stdout. A failure ends the script."""
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{command[0]} exited with {result.returncode}:\n{result.stderr}")
    return result.stdout


def chance_of_at_most(successes: int, tries: int, rate: float) -> float:
    """The lower tail of the binomial distribution."""
    return sum(math.exp(math.log(math.comb(tries, count)) + count * math.log(rate)
                        + (tries - count) * math.log1p(-rate))
               for count in range(successes + 1))
