"""The `memfit` command. Every error becomes a message and an exit code here."""

import argparse
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import metadata
from typing import NoReturn

from memfit._cli import gpus, predict
from memfit._errors import MemfitError, UsageError
from memfit._report.text import printable

_USAGE = 2
_UNKNOWN = 3


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = _Parser(
        prog="memfit",
        description="Tells the truth about a PyTorch job's accelerator memory.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--version", action="version", version=f"memfit {metadata.version('memfit')}"
    )
    verbs = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for verb in (predict, gpus):
        verb.add_to(verbs)
    try:
        status: int = (arguments := parser.parse_args(words, argparse.Namespace(words=words))).run(
            arguments
        )
        sys.stdout.flush()
    except (UsageError, MemfitError) as error:
        print(f"memfit: {printable(str(error))}", file=sys.stderr)
        return _USAGE if isinstance(error, UsageError) else _UNKNOWN
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _UNKNOWN
    except KeyboardInterrupt:
        return _UNKNOWN
    except Exception:  # Python's own code for this is 1, which would read as "does not fit".
        traceback.print_exc()
        print("memfit: this is a fault in memfit, and says nothing about the job.", file=sys.stderr)
        return _UNKNOWN
    return status
