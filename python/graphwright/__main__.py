"""The `graphwright` command, also run as `python -m graphwright`."""

import signal
import sys

from . import _native


def main() -> int:
    """Runs the command on this process's arguments, and returns its exit status."""
    # Files are replaced in one step, so Ctrl-C may end the process at once, as it ends the native program.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["graphwright", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
