"""hone as onnxruntime's provider: beside its own session, around an unsupported node, and under other libraries."""

import argparse
import os
import statistics
import subprocess
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from compare import CACHE, ROOT
from decoding import EXPORTERS
from encoders import make_encoder
from make_models import make_model
from open_axes import text

import hone
from hone._timing import time_in_alternation

LOG = CACHE / "provider.db"
CPU = "CPUExecutionProvider"


def in_onnxruntime(model: Path, threads: int, with_hone: bool = True, built_for: int | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    ours = [("HoneExecutionProvider", {"db": LOG, "threads": built_for or threads})] if with_hone else []
    return onnxruntime.InferenceSession(model, options, providers=[*ours, CPU])


def print_row(name: str, runs: Mapping[str, Callable[[], object]], rounds: int) -> None:
    """Each one's time, and that of each later one over the first one's."""
    first, *others = time_in_alternation(runs, rounds, lambda _: None).values()
    cells = [f"{statistics.median(first):.3f} ms"]
    for times in others:
        ratios = [theirs / ours for theirs, ours in zip(times, first, strict=True)]
        low, middle, high = statistics.quantiles(ratios, n=4)
        cells.append(f"{middle:.3f}x ({low:.2f}-{high:.2f})")
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def with_unsupported_middle(model: Path) -> Path:
    """Puts a Shrink that changes nothing after the middle one of the residual sums."""
    file = onnx.load(model)
    sums = [place for place, node in enumerate(file.graph.node) if node.op_type == "Add"]
    place = sums[len(sums) // 2]
    result, file.graph.node[place].output[0] = file.graph.node[place].output[0], "before_shrink"
    file.graph.node.insert(place + 1, onnx.helper.make_node("Shrink", ["before_shrink"], [result], lambd=0.0))
    onnx.save(file, path := model.with_name(f"broken_{model.name}"))
    return path


def time_models(args: argparse.Namespace) -> None:
    image = np.random.RandomState(0).uniform(-1, 1, (1, 3, 224, 224)).astype(np.float32)
    print("| Model | Through the provider | hone's session | onnxruntime alone |\n|---|---|---|---|")
    for name, inputs in (("minilm_open_dynamic", text(64)), ("resnet_50.onnx", [image])):
        model = (make_model if name.endswith(".onnx") else make_encoder)(name, CACHE)
        broken = with_unsupported_middle(model)
        feed = dict(zip((port.name for port in hone.inspect(model).inputs), inputs, strict=True))
        hone.tune([model, broken], inputs=feed, db=LOG, budget=args.budget, threads=args.threads, progress=False)
        for path in (model, broken):
            own = hone.InferenceSession(model, db=LOG, threads=args.threads)
            sessions = [in_onnxruntime(path, args.threads), own, in_onnxruntime(path, args.threads, with_hone=False)]
            got, exact, theirs = (session.run(None, feed)[0] for session in sessions)
            assert np.array_equal(got, exact) if path == model else np.std(got - theirs) < 2 * np.std(exact - theirs)
            runs = {str(place): partial(session.run, None, feed) for place, session in enumerate(sessions)}
            print_row(Path(name).stem + ("" if path == model else ", with a Shrink"), runs, args.rounds)
        oversplit = [in_onnxruntime(model, args.threads), in_onnxruntime(model, args.threads, built_for=16)]
        print_row(
            "built for 16 threads",
            {str(i): partial(each.run, None, feed) for i, each in enumerate(oversplit)},
            args.rounds,
        )


def time_small_model(args: argparse.Namespace) -> None:
    model, feed = ROOT / "examples/tiny_mobilenet.onnx", [np.zeros((1, 3, 96, 96), np.float32)]
    print("\n| Model | One thread | The default |\n|---|---|---|")
    sessions = {"one": hone.InferenceSession(model, threads=1), "all": hone.InferenceSession(model)}
    print_row(model.stem, {name: partial(session.run, None, feed) for name, session in sessions.items()}, args.rounds)


def time_loans(args: argparse.Namespace) -> None:
    model, log = make_model("resnet_50.onnx", CACHE), CACHE / "one_thread.db"
    hone.tune(model, db=log, budget=args.budget, threads=1, progress=False)
    feed = [np.random.RandomState(0).uniform(-1, 1, (1, 3, 224, 224)).astype(np.float32)]
    print("\n| Model | Tuned for one thread, on all | The same on one | Untuned, on all |\n|---|---|---|---|")
    sessions = {
        "lent": hone.InferenceSession(model, db=log),
        "one": hone.InferenceSession(model, db=log, threads=1),
        "untuned": hone.InferenceSession(model, lock=os.devnull),
    }
    print_row(model.stem, {name: partial(session.run, None, feed) for name, session in sessions.items()}, args.rounds)


def try_libraries(_args: argparse.Namespace) -> None:
    only_hone = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    subprocess.run([EXPORTERS, Path(__file__).with_name("provider_users.py")], check=True, env=only_hone)


def main() -> None:
    parts = {"models": time_models, "small": time_small_model, "loans": time_loans, "libraries": try_libraries}
    parser = argparse.ArgumentParser(prog="./dev bench provider", description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--budget", default="20s", help="tuning time for each model (default 20s)")
    parser.add_argument("--rounds", type=int, default=25)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    hone.register_provider()
    for name in args.only:
        parts[name](args)


if __name__ == "__main__":
    main()
