"""Runs the hone program, which has all the logic, and reads its answer and its events."""

import ctypes
import fcntl
import json
import logging
import os
import signal
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from hone._errors import HoneError, UnsupportedError
from hone._progress import OnProgress

LOG = logging.getLogger("hone")

# Gives the line with which to answer an event that asks for one.
Responder = Callable[[dict[str, Any]], str]

_SECONDS_TO_WIND_UP = 10
_LIBC = ctypes.CDLL(None, use_errno=True)
_CLOSE_ON_EXEC = 1
_ADVICE_BY_CODE = {
    "sizes": '\nIn Python, flags are keyword arguments: --dim length=1..512 is dims={"length": (1, 512)}, and '
    '--shape x=1x3x8x8 is shapes={"x": [1, 3, 8, 8]}.'
}


def executable() -> Path:
    path = Path(os.environ.get("HONE_EXECUTABLE") or Path(__file__).with_name("bin") / "hone")
    if not path.is_file():
        raise HoneError(f"there is no hone program at '{path}'. Install hone's wheel, or set HONE_EXECUTABLE")
    return path.absolute()


def above_standard_streams(descriptor: int) -> int:
    """A daemon may have closed 0 to 2, and in the program those numbers are its standard streams."""
    try:
        return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 3)
    finally:
        os.close(descriptor)


@contextmanager
def memory_file(contents: bytes = b"") -> Iterator[IO[bytes]]:
    """It needs no folder to write in, and is gone even if this process is killed."""
    # The module `os` lacks this call where Python was built for an old C library, as conda-forge's is.
    if (descriptor := _LIBC.memfd_create(b"hone", _CLOSE_ON_EXEC)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    with open(above_standard_streams(descriptor), "w+b") as file:
        file.write(contents)
        file.flush()
        yield file


def path_to(file: IO[bytes]) -> Path:
    """The program can open it there, if the file is among those that `ask` shares."""
    return Path(f"/proc/self/fd/{file.fileno()}")


def _contents(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()


def _follow(
    lines: Iterable[bytes], on_progress: OnProgress | None, quiet: bool, respond: Callable[[dict[str, Any]], None]
) -> HoneError | None:
    """Passes progress, notices and questions on as they come, and gives the error if there is one."""
    error = None
    for event in (json.loads(line) for line in lines if line.endswith(b"\n")):  # A kill may cut the last one short.
        if event["event"] == "notice" and not quiet:
            LOG.warning("hone: %s", event["message"])
        elif event["event"] == "progress" and on_progress:
            on_progress(event["done"], event["text"])
        elif event["event"] == "score":
            respond(event)
        elif event["event"] == "error":
            kind = UnsupportedError if event["code"] == "unsupported" else HoneError
            error = kind(event["message"] + _ADVICE_BY_CODE.get(event["code"], ""))
    return error


def _respond(process: "subprocess.Popen[bytes]", responder: Responder | None, event: dict[str, Any]) -> None:
    if responder and process.stdin:
        process.stdin.write(responder(event).encode() + b"\n")


def _interrupt(process: "subprocess.Popen[bytes]") -> None:
    process.send_signal(signal.SIGINT)
    if process.stdin:
        process.stdin.close()  # It may be waiting for an answer.
    try:
        process.wait(_SECONDS_TO_WIND_UP)
    except subprocess.TimeoutExpired:
        pass
    finally:
        process.kill()


def _sudden_end(status: int, stderr: bytes) -> HoneError:
    how = f"was ended by a signal: {signal.strsignal(-status)}" if status < 0 else f"exited with status {status}"
    return HoneError(f"the hone program {how}\n{stderr.decode(errors='replace')}".strip())


def ask(
    words: Sequence[str],
    on_progress: OnProgress | None = None,
    shared: Sequence[IO[bytes]] = (),
    *,
    quiet: bool = False,
    responder: Responder | None = None,
) -> Any:
    """Gives the command's JSON. Its notices are logged, unless it is to be `quiet`."""
    reading_end, writing_end = map(above_standard_streams, os.pipe())
    with open(reading_end, "rb") as events, memory_file() as answer, memory_file() as stderr:
        with open(writing_end, "wb"):
            # In a session of its own, since it would take the terminal's Ctrl-C and ours for an order to die at once.
            process = subprocess.Popen(
                [executable(), *words, "--json"],
                bufsize=0,
                stdin=subprocess.PIPE if responder else subprocess.DEVNULL,
                stdout=answer,
                stderr=stderr,
                env={**os.environ, "HONE_EVENTS_FD": str(writing_end)},
                pass_fds=[writing_end, *(file.fileno() for file in shared)],
                start_new_session=True,
            )
        with process:
            try:
                error = _follow(events, on_progress, quiet, partial(_respond, process, responder))
            except BaseException:
                _interrupt(process)
                raise
        if process.returncode != 0:
            raise error or _sudden_end(process.returncode, _contents(stderr))
        return json.loads(_contents(answer))
