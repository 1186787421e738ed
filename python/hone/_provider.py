"""hone as an execution provider of onnxruntime."""

import threading
from pathlib import Path

from hone import _command
from hone._errors import HoneError

PROVIDER = "HoneExecutionProvider"

_FILE_NAME = "libhone_provider.so"
_OLDEST_ONNXRUNTIME = (1, 24)
_registering = threading.Lock()


def provider_library() -> Path:
    """The shared library that onnxruntime registers, in any language."""
    folder = _command.executable().parent
    for path in (folder / _FILE_NAME, folder.parent / "lib" / _FILE_NAME):
        if path.is_file():
            return path
    raise HoneError(f"there is no {_FILE_NAME} with the hone program in '{folder}'. Install hone's wheel")


def register_provider() -> None:
    """Lets onnxruntime's sessions name "HoneExecutionProvider" among their providers. Calling it again does nothing."""
    import onnxruntime

    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < _OLDEST_ONNXRUNTIME:
        raise HoneError(f"hone's provider needs onnxruntime 1.24 or later, and this is {onnxruntime.__version__}")
    with _registering:
        if all(device.ep_name != PROVIDER for device in onnxruntime.get_ep_devices()):
            onnxruntime.register_execution_provider_library(PROVIDER, str(provider_library()))
