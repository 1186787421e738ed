"""A progress bar, for a terminal or a notebook."""

import html
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# Gets the share that is done, from 0 to 1, and a line of text.
OnProgress = Callable[[float, str], None]
# True shows a bar wherever one can be seen.
Progress = bool | OnProgress

_BAR_WIDTH = 20
_WIPE_LINE = "\r\x1b[K"


@contextmanager
def _terminal_bar() -> Iterator[OnProgress]:
    def show(done: float, text: str) -> None:
        line = f"[{'#' * int(done * _BAR_WIDTH):{_BAR_WIDTH}}] {text}"
        print(_WIPE_LINE + line[: shutil.get_terminal_size().columns - 1], end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        print(_WIPE_LINE, end="", file=sys.stderr, flush=True)


@contextmanager
def _notebook_bar(display: Callable[..., Any]) -> Iterator[OnProgress]:
    place = display({"text/plain": ""}, raw=True, display_id=True)

    def show(done: float, text: str) -> None:
        bar = f'<progress value="{done}"></progress> {html.escape(text)}'
        place.update({"text/plain": text, "text/html": bar}, raw=True)

    try:
        yield show
    finally:
        place.update({"text/plain": ""}, raw=True)


def _is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@contextmanager
def showing(progress: Progress) -> Iterator[OnProgress | None]:
    if callable(progress):
        yield progress
    elif progress and _is_in_notebook():
        with _notebook_bar(sys.modules["IPython"].display.display) as show:
            yield show
    elif progress and sys.stderr is not None and sys.stderr.isatty():
        with _terminal_bar() as show:
            yield show
    else:
        yield None
