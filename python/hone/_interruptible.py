"""Python handles signals only between its own steps, so a call that may never end is made on another thread."""

import threading
from collections.abc import Callable

_POLL_SECONDS = 0.02


def call_interruptibly(
    function: Callable[..., int], interrupt: Callable[[], None], options: object, *arguments: object
) -> int:
    """Gives the function's result. It has returned, too, when an exception such as KeyboardInterrupt passes through."""
    if options is None and threading.current_thread() is not threading.main_thread():
        return function(*arguments)  # No signal reaches this thread, and nothing else can stop it.
    results: list[int] = []
    has_returned = threading.Event()
    may_begin = threading.Lock()  # Whoever takes it first settles whether the call is made.

    def work() -> None:
        if may_begin.acquire(blocking=False):
            try:
                results.append(function(*arguments))
            finally:
                has_returned.set()

    try:
        threading.Thread(target=work, name="hone-run", daemon=True).start()
        while not has_returned.wait(_POLL_SECONDS):
            if getattr(options, "terminate", False):
                interrupt()
    except BaseException:
        # The call writes to the caller's arrays, so those must outlive it, whatever else is raised meanwhile.
        has_begun = not may_begin.acquire(blocking=False)
        while has_begun and not has_returned.is_set():
            try:
                interrupt()
                has_returned.wait(_POLL_SECONDS)
            except BaseException:  # The first one is raised below.
                continue
        raise
    return results[0]
