"""The `autodo` command."""

import os
import sys

# Each module adds its commands, which the help lists in this order.
from autodo.cli import commands, deploy, collect, benchmark  # noqa: F401  # isort: skip
from autodo.cli.options import app
from autodo.errors import InputError


def main() -> None:
    # As with `python -m`, "module:Name" may name a module in the current folder.
    sys.path.append(os.getcwd())
    try:
        app(prog_name="autodo")
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
