"""The `manychain` command."""

import signal
import sys

from ._native import command


def main() -> int:
    """Runs the command in `sys.argv`, and gives its exit status."""
    # Python's own handler only sets a flag, which nothing would read until the command had ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return command(["manychain", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
