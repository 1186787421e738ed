"""`hone compare`."""

import argparse
import json
import math
import os
import re
import sys
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from hone._compare import (
    DEFAULT_ROUNDS,
    FLOAT_TOLERANCE,
    QUANTIZED_TOLERANCE,
    Comparison,
    compare_session,
    open_to_compare,
)
from hone._errors import HoneError, InputError

_FAILED = 1


def _pair(text: str) -> tuple[str, str]:
    name, _, sizes = text.rpartition("=")
    return name, sizes


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hone compare", description="Check and time the model against onnxruntime, LiteRT and OpenVINO"
    )
    add = parser.add_argument
    add("model", type=Path, help="A TFLite or ONNX file")
    inputs_help = "An array for each input, by name or in the model's order. Each .npz file is one more sample"
    add("--input", action="extend", nargs="+", required=True, metavar="[NAME=]X.npy|X.npz", help=inputs_help)
    add("--runtime", action="append", metavar="NAME", help="Only this one (default: all that are installed)")
    tolerance_help = (
        "Fail if an output's root-mean-square difference is over this share of its spread "
        f"(default {QUANTIZED_TOLERANCE} for a quantized model, and {FLOAT_TOLERANCE} for a float one)"
    )
    add("--tolerance", type=float, help=tolerance_help)
    add("--rounds", type=int, default=DEFAULT_ROUNDS, help="Turns that each runtime is timed in (default %(default)s)")
    add("--dim", type=_pair, action="append", default=[], metavar="NAME=SIZES", help="The sizes of an open axis")
    add("--shape", type=_pair, action="append", default=[], metavar="[NAME=]SHAPE", help="The shape of an input")
    add("--max-batch", type=int, metavar="N", help="Leave an unknown batch open only up to this size")
    add("--threads", type=int, default=1, help="Threads for each runtime (default 1)")
    add("--cpu", metavar="NAME", help="What hone builds for (default native)")
    schedules = parser.add_mutually_exclusive_group()
    schedules.add_argument("--db", metavar="FILE", help="The tuning log (default hone.db)")
    schedules.add_argument("--lock", metavar="FILE", help="Take schedules from this lock file")
    add("--json", action="store_true", help="Print one JSON object")
    return parser


def _split_name_off(argument: str, names: list[str]) -> tuple[str | None, str]:
    if not os.path.exists(argument):
        for name in names:
            if argument.startswith(f"{name}="):
                return name, argument[len(name) + 1 :]
        if "=" in argument and os.path.exists(argument.partition("=")[2]):
            raise InputError(f"--input names '{argument.partition('=')[0]}', but the model takes {names}")
    return None, argument


def _from_archive(archive: Any, names: list[str]) -> Any:
    """Arrays that are for no input are left unread."""
    if all(re.fullmatch(r"arr_\d+", key) for key in archive.files):
        return [archive[key] for key in archive.files]
    if not set(names) <= set(archive.files):
        raise InputError(f"its arrays are named {archive.files}, but the model takes {names}")
    return {name: archive[name] for name in names}


def _read_samples(arguments: list[str], names: list[str]) -> list[Any]:
    """One for each archive, and one from all other files together."""
    samples, named, unnamed = [], {}, []
    for argument in arguments:
        name, path = _split_name_off(argument, names)
        try:
            contents = np.load(path, allow_pickle=False)
            if not isinstance(contents, np.ndarray):
                with contents:
                    samples.append(_from_archive(contents, [name] if name else names))
            elif name is None:
                unnamed.append(contents)
            else:
                named[name] = contents
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise HoneError(f"cannot read '{path}' as inputs: {error}") from None
    if named or unnamed:
        others = [name for name in names if name not in named]
        if len(unnamed) != len(others):
            raise InputError(f"--input gives {len(named) + len(unnamed)} arrays, but the model takes {names}")
        samples.append({**named, **dict(zip(others, unnamed, strict=True))})
    return samples


def _as_json(comparison: Comparison) -> str:
    answer = {**asdict(comparison), "agrees": comparison.agrees}
    for runtime in answer["runtimes"]:  # JSON has no infinity.
        runtime.update({key: None for key, value in runtime.items() if value == math.inf})
    return json.dumps(answer, indent=2)


def _compare(args: argparse.Namespace) -> Comparison:
    session = open_to_compare(
        args.model,
        dims=dict(args.dim),
        shapes={name: [shape] for name, shape in args.shape},
        max_batch=args.max_batch,
        threads=args.threads,
        cpu=args.cpu,
        lock=args.lock,
        db=args.db,
    )
    samples = _read_samples(args.input, [port.name for port in session.get_inputs()])
    return compare_session(session, args.model, samples, args.runtime, args.tolerance, args.rounds, progress=True)


def main(words: list[str]) -> int:
    args = make_parser().parse_args(words)
    try:
        comparison = _compare(args)
    except (OSError, ValueError) as error:
        raise HoneError(str(error)) from None
    except KeyboardInterrupt:
        raise HoneError("interrupted") from None
    print(_as_json(comparison) if args.json else comparison)
    if comparison.agrees:
        return 0
    differing = [runtime.name for runtime in comparison.runtimes if runtime.agrees is False]
    beyond = f"the outputs differ from those of {' and '.join(differing)}"
    are_classes = any(runtime.other_classes for runtime in comparison.runtimes)
    beyond += (
        " in the class that they are sure of" if are_classes else f" by more than --tolerance {comparison.tolerance}"
    )
    print(f"hone: error: {beyond if differing else 'no other runtime could run the model'}", file=sys.stderr)
    return _FAILED
