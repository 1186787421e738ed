"""Runs a session inside onnxruntime, with hone as its provider. Only onnxruntime can read all of its own options."""

import sys
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from hone._command import LOG
from hone._errors import HoneError, InputError
from hone._executor import Arrays, convert_input
from hone._library import ONNX_TYPE_NAMES, NodeArg
from hone._opening import ModelMetadata, Recipe
from hone._provider import PROVIDER, register_provider

CPU_PROVIDER = "CPUExecutionProvider"

_NUMPY_NAMES = {onnx: numpy for numpy, onnx in ONNX_TYPE_NAMES.items()}
_OPTIONS_OF_FLAGS = {"--dim": "dims", "--shape": "shapes"}


def is_onnxruntimes(value: object, kind: str) -> bool:
    """It does not import onnxruntime, which whoever has such a value has done."""
    return isinstance(value, getattr(sys.modules.get("onnxruntime"), kind, ()))


def is_onnx(model: Path | bytes) -> bool:
    """Of the three kinds of file that a session takes."""
    if isinstance(model, Path):
        with open(model, "rb") as file:
            model = file.read(8)
    return not model.startswith(b"\x7fELF") and model[4:8] != b"TFL3"


def with_their_options(providers: Any, provider_options: Any) -> dict[str, dict[str, Any]]:
    """From either of the forms that onnxruntime takes."""
    pairs = [entry if isinstance(entry, tuple) else (entry, {}) for entry in providers or ()]
    if provider_options:
        pairs = [(name, options) for (name, _), options in zip(pairs, provider_options, strict=False)]
    return dict(pairs)


def _options_of(recipe: Recipe) -> dict[str, object]:
    given = {"threads": recipe.threads, "max_batch": recipe.max_batch, "cpu": recipe.cpu, **recipe.schedules()}
    for word in recipe.sizes:
        flag, _, sizes = word.partition("=")
        if flag not in _OPTIONS_OF_FLAGS:
            raise HoneError(f"{flag} is for TFLite files, and this is none")
        name = _OPTIONS_OF_FLAGS[flag]
        given[name] = f"{given[name]};{sizes}" if name in given else sizes
    return {name: value for name, value in given.items() if value is not None}


def _describe(port: Any) -> NodeArg:
    name = port.type.removeprefix("tensor(").removesuffix(")")
    dtype = np.dtype(np.sctypeDict.get(_NUMPY_NAMES.get(name, name), object))
    return NodeArg(port.name, port.type, port.shape, dtype, scale=None, zero_point=None)


class Hosted:
    def __init__(self, recipe: Recipe, options: Any, providers: dict[str, dict[str, Any]]) -> None:
        import onnxruntime

        named = {PROVIDER: {}, **providers}
        named[PROVIDER] = {**_options_of(recipe), **named[PROVIDER]}
        named.setdefault(CPU_PROVIDER, {})
        try:
            register_provider()
        except HoneError as error:
            LOG.warning("hone: onnxruntime runs this session alone, since it has onnxruntime's options and %s", error)
            del named[PROVIDER]
        try:
            self._session = onnxruntime.InferenceSession(recipe.model, options, providers=list(named.items()))
        except Exception as error:  # Its exceptions have no base class of their own.
            raise HoneError(f"onnxruntime, which hosts this session, cannot open the model: {error}") from error
        self._bad_argument = onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument
        self.inputs = [_describe(port) for port in self._session.get_inputs()]
        self.outputs = [_describe(port) for port in self._session.get_outputs()]
        self.providers: list[str] = self._session.get_providers()
        theirs = self._session.get_modelmeta()
        self.metadata = ModelMetadata(*(getattr(theirs, field.name) for field in fields(ModelMetadata)))

    def convert(self, values: Sequence[Any]) -> Arrays:
        pairs = zip(values, self.inputs, strict=True)
        return [value if port.dtype == object else convert_input(value, port) for value, port in pairs]

    def run(self, values: Sequence[Any], seed: int | None = None, options: object = None) -> Arrays:
        if seed is not None:
            raise HoneError("onnxruntime hosts this session, and takes no `seed` for a run. Leave its options out")
        feed = {port.name: value for port, value in zip(self.inputs, self.convert(values), strict=True)}
        try:
            return list(self._session.run(None, feed, options if is_onnxruntimes(options, "RunOptions") else None))
        except self._bad_argument as error:
            raise InputError(str(error)) from error
        except Exception as error:
            raise HoneError(str(error)) from error

    def reset_state(self) -> None:
        """An ONNX model has none."""

    def get_state(self) -> bytes:
        return b""

    def set_state(self, state: bytes) -> None:
        if state:
            raise InputError(f"the state has {len(state)} bytes, but the model's has 0")
