"""The `autodo` command."""

import os
import sys

from autodo.cli import commands as commands
from autodo.cli import deploy as deploy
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
