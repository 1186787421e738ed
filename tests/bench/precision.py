"""`hone quantize` with no flags but the samples, beside onnxruntime's quantizer and NNCF; see docs/models.md."""

import argparse
import json
import os
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from compare import HONE, with_spread
from other_quantizers import quantize_with_nncf, quantize_with_onnxruntime
from precision_cases import CASES, Case
from runtimes import Arrays

import hone
from hone._peers import Runner, load_exact_onnxruntime, load_onnxruntime, load_openvino
from hone._timing import time_in_alternation

ROUNDS = 9
FLOAT = "Float, in onnxruntime"


def quantize_with_hone(case: Case, output: Path) -> str:
    """With an empty log. Gives what that took, and what it chose."""
    folder = output.with_name("samples")
    folder.mkdir()
    for number, sample in enumerate(case.calibration):
        np.savez(folder / f"{number:03}.npz", *sample)
    words = ["time", "-f", "%e %M", HONE, "quantize", case.model, "--data", folder, "--output", output, "--json"]
    done = subprocess.run(list(map(str, words)), cwd=output.parent, capture_output=True, text=True, check=True)
    seconds, kilobytes = map(float, done.stderr.splitlines()[-1].split())
    report = json.loads(done.stdout)
    counts = Counter(layer["precision"] for layer in report["layers"])
    counts.update(f"{part['precision']} attention" for part in report["attention"])
    choices = ", ".join(f"{count} {precision}" for precision, count in counts.most_common())
    expected = report["times"][0]["quantized_us"] / 1000
    return f"{seconds:.0f} s, {kilobytes / 1000:.0f} MB; {choices}; {expected:.2f} ms expected"


def load_tuned(model: Path, sample: Arrays, budget: float) -> Runner:
    log = model.with_name("hone.db")
    hone.tune(model, inputs=[tuple(sample)], budget=budget, db=log, progress=False)
    return partial(hone.InferenceSession(model, threads=1, db=log).run, None)


def load_all(case: Case, scratch: Path, args: argparse.Namespace) -> dict[str, Runner]:
    ours, sample = scratch / "hone.onnx", case.test[0]
    print(f"hone quantize: {quantize_with_hone(case, ours)}", flush=True)
    runners = {FLOAT: load_onnxruntime(case.model, [], 1), "hone": load_tuned(ours, sample, args.budget)}
    if case.is_transformer:
        hone.quantize(case.model, scratch / "dynamic.onnx", method="dynamic", progress=False)
        runners["hone, `--method dynamic`"] = load_tuned(scratch / "dynamic.onnx", sample, args.budget)
    if args.alone:
        return runners
    runners["hone's file, in onnxruntime's exact mode"] = load_exact_onnxruntime(ours, [sample], 1)
    quantize_with_onnxruntime(case, scratch / "onnxruntime.onnx")
    runners["onnxruntime's quantizer"] = load_onnxruntime(scratch / "onnxruntime.onnx", [], 1)
    quantize_with_nncf(case, scratch / "nncf.xml")
    # Two samples of different sizes leave those axes open, as the recognizer's width must be for pages.
    wider = [np.concatenate([array, array], -1) for array in sample]
    sizes = [*case.test, wider] if case.labels is None else case.test
    runners["NNCF, in OpenVINO"] = load_openvino(scratch / "nncf.xml", sizes, 1)
    return runners


def share_alike(answers: list[list[Hashable]], truths: list[list[Hashable]], gist: Callable[[Any], Hashable]) -> float:
    pairs = zip(answers, truths, strict=True)
    alike = sum((Counter(map(gist, own)) & Counter(map(gist, truth))).total() for own, truth in pairs)
    return alike / sum(map(len, truths))


def report(name: str, case: Case, quantizers: list[str], runners: dict[str, dict[str, Runner]]) -> None:
    typical = sorted(case.test, key=lambda sample: sample[0].size)[len(case.test) // 2]
    times = time_in_alternation(
        {each: partial(runners[each][name], typical) for each in quantizers}, ROUNDS, lambda _: None
    )
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        readings = pool.map(lambda each: [case.read(runners[each], sample) for sample in case.test], quantizers)
        answers = dict(zip(quantizers, readings, strict=True))
    truths: list[list[Hashable]] = [[label] for label in case.labels] if case.labels else answers[FLOAT]
    for each in quantizers:
        speed = with_spread([slow / own for slow, own in zip(times[FLOAT], times[each], strict=True)])
        right = share_alike(answers[each], truths, case.gist)
        same = share_alike(answers[each], answers[FLOAT], lambda whole: whole)
        print(f"| {name} | {each} | {right:.1%} | {same:.1%} | {np.median(times[each]):.2f} | {speed} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench quantize", description=__doc__)
    parser.add_argument(
        "data", type=Path, help="has sst2_dev.tsv, and in pictures/: calibration/, test/, test_labels.txt"
    )
    parser.add_argument(
        "--only", choices=CASES, nargs="+", default=list(CASES), help="the detector needs the recognizer"
    )
    parser.add_argument(
        "--budget", type=float, default=10, help="seconds of tuning for each of hone's files (default 10)"
    )
    parser.add_argument("--alone", action="store_true", help="leave the other quantizers out")
    args = parser.parse_args()
    if "detector" in args.only and "recognizer" not in args.only:
        parser.error("the detector needs the recognizer")
    os.environ["NNCF_CI"] = "1"  # It sends no telemetry then.
    runners: dict[str, dict[str, Runner]] = defaultdict(dict)  # By quantizer, then by model.
    print("| Model | Quantizer | Right | As in float | ms | Speed over float |\n|---|---|---|---|---|---|")
    for name in (each for each in CASES if each in args.only):
        case = CASES[name](args.data)
        with tempfile.TemporaryDirectory() as scratch:
            loaded = load_all(case, Path(scratch), args)
        for quantizer, runner in loaded.items():
            runners[quantizer][name] = runner
        report(name, case, list(loaded), runners)
        if name != "recognizer":
            runners.clear()


if __name__ == "__main__":
    main()
