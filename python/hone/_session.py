"""InferenceSession: a model file, ready to predict."""

import operator
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from hone._command import LOG
from hone._errors import HoneError, InputError, UnsupportedError
from hone._executor import Arrays, Executor
from hone._hosted import CPU_PROVIDER, Hosted, is_onnx, is_onnxruntimes, with_their_options
from hone._library import NodeArg
from hone._opening import ModelMetadata, Opened, Recipe, open_library
from hone._options import Dims, File, Shapes, absolute, model_flags
from hone._provider import PROVIDER

# By name, or in the model's order.
Feed = Mapping[str, Any] | Sequence[Any]

_DEFAULT_LOG = "hone.db"
_USE_THE_PROVIDER = (
    "\nonnxruntime can run those nodes, and hone the rest: call hone.register_provider(), and give "
    f'onnxruntime.InferenceSession providers=["{PROVIDER}", "{CPU_PROVIDER}"].'
)


def _listed(names: Sequence[object]) -> str:
    return ", ".join(map(repr, names)) or "none"


def _note_unused(sess_options: object, providers: dict[str, dict[str, Any]]) -> None:
    if sess_options is not None:
        LOG.warning("hone: onnxruntime has no part in this session, so of its options only intra_op_num_threads counts")
    for name, options in providers.items():
        if options or name not in (CPU_PROVIDER, PROVIDER):
            LOG.warning("hone: this session runs on the CPU without onnxruntime, and ignores %s %s", name, options)


class InferenceSession:
    """Builds a model for this CPU, or finds it in the cache, and runs it as onnxruntime's class of this name does.

    `path_or_bytes` is an ONNX or TFLite model, or a shared library from `hone build`. Schedules come from `lock`, or
    `db`, or hone.db in the working folder if there is one. With onnxruntime's `sess_options`, an ONNX model runs
    inside onnxruntime, with hone as its provider, so that all of them hold.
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
            threads = getattr(sess_options, "intra_op_num_threads", 0) or None
        if isinstance(model, Path):
            model.stat()  # A missing file raises as it does elsewhere in Python.
        recipe = Recipe(
            model,
            model_flags(dims, shapes, signature),
            max_batch,
            None if threads is None else operator.index(threads),
            cpu,
            absolute(lock),
            absolute(_DEFAULT_LOG if lock is None and db is None else db),
            db_is_optional=db is None,
        )
        self._recipe = recipe
        named = with_their_options(providers, provider_options)
        if is_onnxruntimes(sess_options, "SessionOptions") and is_onnx(model):
            self._start(Hosted(recipe, sess_options, named))
            return
        _note_unused(sess_options, named)
        if self._opened.was_built_before and has_build_options:
            raise ValueError(f"'{model!s}' is a library, whose sizes, threads and schedules were fixed by its build")
        self._start(Executor(self._opened.library))

    @cached_property
    def _opened(self) -> Opened:
        """A session inside onnxruntime builds this only for the few facts that onnxruntime lacks."""
        try:
            return open_library(self._recipe)
        except UnsupportedError as error:
            raise UnsupportedError(f"{error}{_USE_THE_PROVIDER if is_onnx(self._recipe.model) else ''}") from None

    @cached_property
    def _host_for_adapters(self) -> Hosted:
        return Hosted(self._recipe, None, {})

    def _start(self, executor: Executor | Hosted) -> None:
        self._executor = executor
        ports = executor if isinstance(executor, Hosted) else executor.library
        self._inputs, self._outputs = ports.inputs, ports.outputs
        self._input_names = [port.name for port in ports.inputs]
        self._output_places = {port.name: place for place, port in enumerate(ports.outputs)}
        self._output_aliases = {port.alias: place for place, port in enumerate(ports.outputs) if port.alias}

    def _in_full(self, ports: list[NodeArg]) -> list[NodeArg]:
        """onnxruntime does not know the scale of a quantized port, nor all sizes that a file leaves out."""
        may_lack_facts = any(
            None in port.shape or (port.dtype.kind in "iu" and port.dtype.itemsize <= 2) for port in ports
        )
        if not isinstance(self._executor, Hosted) or not may_lack_facts:
            return list(ports)
        try:
            own = {port.name: port for port in (*self._opened.library.outputs, *self._opened.library.inputs)}
        except HoneError:  # hone runs only parts of the model.
            return list(ports)
        return [own[port.name] for port in ports]

    def get_inputs(self) -> list[NodeArg]:
        return self._in_full(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return self._in_full(self._outputs)

    def get_providers(self) -> list[str]:
        return list(self._executor.providers) if isinstance(self._executor, Hosted) else [CPU_PROVIDER]

    def get_modelmeta(self) -> ModelMetadata:
        """It is empty for a TFLite file and for a library."""
        return self._executor.metadata if isinstance(self._executor, Hosted) else self._opened.metadata

    @property
    def cpu(self) -> str:
        """The CPU whose code runs here."""
        return self._opened.library.cpu

    @property
    def isa(self) -> str:
        """Its instructions, such as "avx2" or "amx"."""
        return self._opened.library.isa

    def _in_order(self, feed: Any) -> Sequence[Any]:
        names = self._input_names
        if type(feed) is dict or isinstance(feed, Mapping):  # The first test is the quick one.
            values = []
            for name in names:
                if name in feed:
                    values.append(feed[name])
            if len(values) == len(names) == len(feed):
                return values
            called = [port.alias if port.alias in feed else port.name for port in self._inputs]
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

        Random operators draw other noise in each run, unless there is a `seed`. Setting `terminate` in `run_options`
        stops a loop that might never end, as Ctrl-C does.
        """
        executor = self._executor if run_options is None else self._executor_for(run_options)
        if not output_names:
            return executor.run(self._in_order(input_feed), seed, run_options)
        places = self._output_places | self._output_aliases if self._output_aliases else self._output_places
        if isinstance(output_names, str) or not all(name in places for name in output_names):
            raise InputError(f"the outputs {output_names!r} are asked for, but the model has {list(places)!r}")
        outputs = executor.run(self._in_order(input_feed), seed, run_options)
        return [outputs[places[name]] for name in output_names]

    def _executor_for(self, run_options: object) -> Executor | Hosted:
        """onnxruntime's may hold adapters, which cannot be read, and which replace overridable weights."""
        is_direct = isinstance(self._executor, Executor)
        if is_direct and self._opened.has_overridable_weights and is_onnxruntimes(run_options, "RunOptions"):
            return self._host_for_adapters
        return self._executor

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
        if isinstance(self._executor, Hosted):
            raise TypeError("onnxruntime's options cannot be pickled. Open the session with `threads` in their place")
        return self._recipe, self._opened.sha256, self.state

    def __setstate__(self, saved: tuple[Recipe, str, bytes]) -> None:
        self._recipe, digest, state = saved
        self._start(Executor(self._opened.library))
        if self._opened.sha256 != digest:
            raise HoneError(f"'{self._recipe.model!s}' has changed since this session was made from it")
        self.state = state
