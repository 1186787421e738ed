"""The `hone` command as pip installs it. Only `compare` runs in Python."""

import os
import signal
import sys

from hone import _command, _compare_command
from hone._errors import HoneError


def main() -> int:
    try:
        if sys.argv[1:2] == ["compare"]:
            return _compare_command.main(sys.argv[2:])
        program = _command.executable()
    except HoneError as error:
        print(f"hone: error: {error}", file=sys.stderr)
        return 1
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    os.execv(program, ["hone", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
