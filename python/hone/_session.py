"""InferenceSession: a model file, ready to predict."""

import operator
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hone import _cache
from hone._cache import Recipe
from hone._errors import HoneError, InputError
from hone._executor import Arrays, Executor
from hone._library import NodeArg
from hone._options import Dims, File, Shapes, absolute, model_flags

# By name, or in the model's order.
Feed = Mapping[str, Any] | Sequence[Any]

_DEFAULT_LOG = "hone.db"
_PROVIDER = "CPUExecutionProvider"


def _listed(names: Sequence[object]) -> str:
    return ", ".join(map(repr, names)) or "none"


class InferenceSession:
    """Builds a model for this CPU, or finds it in the cache, and runs it as onnxruntime's class of this name does.

    `path_or_bytes` is an ONNX or TFLite model, or a shared library from `hone build`. Schedules come from `lock`, or
    `db`, or hone.db in the working folder if there is one. Of `sess_options`, only `intra_op_num_threads` counts, and
    `providers` are ignored.
    """

    def __init__(
        self,
        path_or_bytes: File | bytes,
        sess_options: object = None,
        providers: object = None,
        provider_options: object = None,
        *,
        dims: Dims | None = None,
        shapes: Shapes | None = None,
        signature: str | None = None,
        max_batch: int | None = None,
        threads: int | None = None,
        cpu: str | None = None,
        lock: File | None = None,
        db: File | None = None,
    ) -> None:
        model = path_or_bytes if isinstance(path_or_bytes, bytes) else Path(path_or_bytes).absolute()
        if lock is not None and db is not None:
            raise ValueError("schedules come from `lock` or from `db`; give only one")
        has_build_options = any(
            each is not None for each in (dims, shapes, signature, max_batch, threads, cpu, lock, db)
        )
        if threads is None:
            threads = getattr(sess_options, "intra_op_num_threads", 0) or 1
        if isinstance(model, Path):
            model.stat()  # A missing file raises as it does elsewhere in Python.
        recipe = Recipe(
            model,
            model_flags(dims, shapes, signature),
            max_batch,
            operator.index(threads),
            cpu,
            absolute(lock),
            absolute(_DEFAULT_LOG if lock is None and db is None else db),
            db_is_optional=db is None,
        )
        opened = _cache.open_library(recipe)
        if opened.was_built_before and has_build_options:
            raise ValueError(f"'{model!s}' is a library, whose sizes, threads and schedules were fixed by its build")
        self._start(recipe, opened)

    def _start(self, recipe: Recipe, opened: _cache.Opened) -> None:
        self._recipe = recipe
        self._digest = opened.sha256
        self._library = opened.library
        self._executor = Executor(self._library)
        self._input_names = [port.name for port in self._library.inputs]
        self._output_places = {port.name: place for place, port in enumerate(self._library.outputs)}
        self._output_aliases = {port.alias: place for place, port in enumerate(self._library.outputs) if port.alias}

    def get_inputs(self) -> list[NodeArg]:
        return list(self._library.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._library.outputs)

    def get_providers(self) -> list[str]:
        return [_PROVIDER]

    @property
    def cpu(self) -> str:
        """The CPU whose code runs here."""
        return self._library.cpu

    @property
    def isa(self) -> str:
        """Its instructions, such as "avx2" or "amx"."""
        return self._library.isa

    def _in_order(self, feed: Any) -> Sequence[Any]:
        names = self._input_names
        if type(feed) is dict or isinstance(feed, Mapping):  # The first test is the quick one.
            values = []
            for name in names:
                if name in feed:
                    values.append(feed[name])
            if len(values) == len(names) == len(feed):
                return values
            called = [port.alias if port.alias in feed else port.name for port in self._library.inputs]
            if len(feed) == len(names) and all(name in feed for name in called):
                return [feed[name] for name in called]
            raise InputError(f"the inputs are named {_listed(list(feed))}, but the model takes {_listed(names)}")
        if not isinstance(feed, list | tuple):
            raise InputError(f"the inputs are a {type(feed).__name__}; give a dict with the keys {_listed(names)}")
        if len(feed) != len(names):
            raise InputError(f"there are {len(feed)} arrays, but the model takes {len(names)}: {_listed(names)}")
        return feed

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        run_options: object = None,
        *,
        seed: int | None = None,
    ) -> Arrays:
        """Gives new arrays: those of `output_names`, or all. Any number of threads may call it at once.

        A decoder's presents are read-only. Fed back as its pasts, they grow without being copied.

        Random operators draw other noise in each run, unless there is a `seed`. Of `run_options`, only `terminate`
        counts: setting it stops a loop that might never end, as Ctrl-C does.
        """
        if not output_names:
            return self._executor.run(self._in_order(input_feed), seed, run_options)
        places = self._output_places | self._output_aliases if self._output_aliases else self._output_places
        if isinstance(output_names, str) or not all(name in places for name in output_names):
            raise InputError(f"the outputs {output_names!r} are asked for, but the model has {list(places)!r}")
        outputs = self._executor.run(self._in_order(input_feed), seed, run_options)
        return [outputs[places[name]] for name in output_names]

    def reset_state(self) -> None:
        """Starts a streaming model on a new stream."""
        self._executor.reset_state()

    @property
    def state(self) -> bytes:
        """A copy of what a streaming model remembers between runs. It can be set back."""
        return self._executor.get_state()

    @state.setter
    def state(self, state: bytes) -> None:
        self._executor.set_state(state)

    def __getstate__(self) -> tuple[Recipe, str, bytes]:
        return self._recipe, self._digest, self.state

    def __setstate__(self, saved: tuple[Recipe, str, bytes]) -> None:
        recipe, digest, state = saved
        self._start(recipe, _cache.open_library(recipe))
        if self._digest != digest:
            raise HoneError(f"'{recipe.model!s}' has changed since this session was made from it")
        self.state = state
