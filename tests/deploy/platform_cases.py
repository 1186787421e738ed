"""Usage: platform_cases.py FOLDER... Builds each case of these folders for every platform, with two threads and several
CPU variants, and compares the outputs with those of Linux's library, byte for byte.

A case is a folder with a model, input_N.npy, and a case.json whose `args` are flags for the build. The model is
model.onnx, model.tflite, or what `model` there names.
"""

import json
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
import platforms
from conftest import Hone
from platforms import WAYS

ROOM = 1 << 24
X86_CPUS = ("haswell,cascadelake", "generic,haswell", "generic")


def sizes_of(facts, inputs):
    known = {}
    for port, array in zip(facts["inputs"], inputs, strict=True):
        known |= {name: size for name, size in zip(port["shape"], array.shape, strict=True) if isinstance(name, str)}
    return known


def check_case(folder, number, environment):
    """Gives the ways that ran, each with whether it agreed."""
    case = json.loads((folder / "case.json").read_text())
    if "error" in case:
        return {}
    with tempfile.TemporaryDirectory() as scratch:
        hone = Hone(Path(scratch))
        inputs = [np.load(folder / f"input_{index}.npy") for index in range(len(list(folder.glob("input_*.npy"))))]
        inputs = [array.astype(array.dtype.newbyteorder("=")) for array in inputs]
        model = folder / case.get("model", "model.onnx" if (folder / "model.onnx").exists() else "model.tflite")
        flags = [model, *case["args"], "--open", "all"]
        inspected = hone("inspect", *flags, "--json", status=None)
        if inspected.returncode != 0 or not (facts := json.loads(inspected.stdout))["builds"]:
            return {}
        known = sizes_of(facts, inputs) | {"room": ROOM}
        like = [(np.dtype(port["type"]), ROOM) for port in facts["outputs"]]
        answers, agreed = {}, {}
        for way, kind in WAYS.items():
            # The cases take turns with the variant that this machine picks.
            cpus = "apple-m1,apple-m2" if kind.is_arm else X86_CPUS[number % len(X86_CPUS)]
            out = hone.folder / f"{kind.platform}-{kind.is_arm}"
            if not out.exists():
                hone("build", *flags, "--platform", kind.platform, "--cpu", cpus, "--threads", 2, "--output-dir", out)
            header = (out / "model.h").read_text()
            names = [axis["name"] for axis in facts["axes"]]
            extra = [
                "room" if "AXIS_ROOM " in line else "" for line in header.splitlines() if "define MODEL_AXIS_" in line
            ]
            sizes = [known.get(name, 0) for name in names + extra[1 + len(names) :]]
            settings = environment | {"HAS_I8MM": "1"}
            answer = platforms.run(platforms.link(hone, way, out), sizes, inputs, like, environment=settings)
            answers[way] = (answer.result, answer.cpu, [(array.shape, array.tobytes()) for array in answer.outputs])
            agreed[way] = answers[way] == answers["linux-arm" if kind.is_arm else "linux"] and answer.result == 0
        agreed["no x18"] = not platforms.uses_of_x18(hone, hone.folder / "macos-True/libmodel.dylib")
    if wrong := [way for way, is_same in agreed.items() if not is_same]:
        print(f"FAILED {folder.name}: {', '.join(wrong)}", flush=True)
    return agreed


def main():
    if lacking := next(filter(None, (kind.lacks() for kind in WAYS.values())), None):
        sys.exit(f"needs {lacking}")
    folders = sorted(path.parent for name in sys.argv[1:] for path in Path(name).resolve().glob("*/case.json"))
    with platforms.wine_in(tempfile.mkdtemp()) as environment, ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(check_case, folders, range(len(folders)), [environment] * len(folders)))
    passed = Counter(way for agreed in results for way, is_same in agreed.items() if is_same)
    ran = sum(map(bool, results))
    print(f"{ran} of {len(folders)} cases are models that build. These agree: {dict(passed)}")
    sys.exit(0 if ran > 0 and all(all(agreed.values()) for agreed in results) else 1)


if __name__ == "__main__":
    main()
