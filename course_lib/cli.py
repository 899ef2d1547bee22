"""The `course3d` command. Argument parsing only, in `commands/`."""

import argparse
import io
import sys
from collections.abc import Sequence

from . import __version__
from .commands import files, grading, hackathon, publishing, runs
from .commands.errors import describe_error, flush_or_close_stdout


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("course3d", description="Deep learning on 3D data.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for group in (runs, files, publishing, grading, hackathon):
        group.add_to(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # the console's encoding may lack a character
            stream.reconfigure(errors="backslashreplace")
    args = _parser().parse_args(argv)
    try:
        args.run(args)
        print(end="", flush=True)  # a redirected output can fail too
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if (message := describe_error(error, getattr(args, "out", None))) is None:
            raise
        flush_or_close_stdout()
        print(f"course3d: {message}", file=sys.stderr)
        return 1
    return 0
