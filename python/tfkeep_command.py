"""Starts the native `tfkeep` command. It lies outside the package, so as not to import NumPy."""

import os
import sys


def main() -> None:
    program = __file__.removesuffix("_command.py") + "/tfkeep"
    os.execv(program, ["tfkeep", *sys.argv[1:]])
