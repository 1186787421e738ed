"""Runs the hone program, which has all the logic, and reads its answer."""

import json
import logging
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from hone._errors import HoneError
from hone._progress import OnProgress

LOG = logging.getLogger("hone")

_PROGRESS = re.compile(r"hone: progress (\S+) +(.*)")
_SECONDS_TO_WIND_UP = 10
_ABOUT_FLAGS = """
In Python, flags are keyword arguments: --dim length=1..512 is dims={"length": (1, 512)}, and --shape x=1x3x8x8 is \
shapes={"x": [1, 3, 8, 8]}."""


def executable() -> Path:
    path = Path(os.environ.get("HONE_EXECUTABLE") or Path(__file__).with_name("bin") / "hone")
    if not path.is_file():
        raise HoneError(f"there is no hone program at '{path}'. Install hone's wheel, or set HONE_EXECUTABLE")
    return path.absolute()


def _follow(lines: Iterable[str], on_progress: OnProgress | None, quiet: bool) -> str:
    """Passes progress and notices on as they come. Gives the error, which comes last and may have several lines."""
    error: list[str] = []
    for line in (line.rstrip("\n") for line in lines):
        if line.startswith("hone: error: ") or not line.startswith("hone: "):
            error.append(line.removeprefix("hone: error: "))
        elif progress := _PROGRESS.fullmatch(line):
            if on_progress:
                on_progress(float(progress[1]), progress[2])
        elif not quiet:
            LOG.warning("%s", line)
    return "\n".join(line for line in error if not line.startswith("Run with --help"))


def _interrupt(process: "subprocess.Popen[str]") -> None:
    process.send_signal(signal.SIGINT)
    try:
        process.communicate(timeout=_SECONDS_TO_WIND_UP)
    except subprocess.TimeoutExpired:
        pass
    finally:
        process.kill()


def _failure(status: int, message: str) -> HoneError:
    if status < 0:
        return HoneError(f"the hone program was ended by a signal: {signal.strsignal(-status)}")
    return HoneError(message + (_ABOUT_FLAGS if "--dim" in message or "--shape" in message else ""))


def run(words: Sequence[str], on_progress: OnProgress | None = None, *, quiet: bool = False) -> str:
    """Gives what the command prints. Its notices are logged, unless it is to be `quiet`."""
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8") as answer,
        # In a group of its own, since it would take the terminal's Ctrl-C and ours for an order to die at once.
        subprocess.Popen(
            [executable(), *words],
            stdin=subprocess.DEVNULL,
            stdout=answer,
            stderr=subprocess.PIPE,
            env={**os.environ, "HONE_PROGRESS_LINES": "1"},
            encoding="utf-8",
            errors="replace",
            process_group=0,
        ) as process,
    ):
        assert process.stderr is not None
        try:
            error = _follow(process.stderr, on_progress, quiet)
        except BaseException:
            _interrupt(process)
            raise
        if process.wait() != 0:
            raise _failure(process.returncode, error)
        answer.seek(0)
        return answer.read()


def ask(words: Sequence[str], on_progress: OnProgress | None = None, *, quiet: bool = False) -> Any:
    return json.loads(run([*words, "--json"], on_progress, quiet=quiet))
