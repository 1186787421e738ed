"""Quantizes, tunes, builds and runs trained ResNet-18, and checks its outputs against the reference interpreter's."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import trained_networks
from compare import CACHE, hone
from runtimes import Arrays, aligned_copy, load_hone, load_onnxruntime, same_bytes

SAMPLES = 100
CHECKS = 4


def hone_run(model: Path, image: Path, *flags: object) -> Arrays:
    with tempfile.TemporaryDirectory() as folder:
        hone("run", model, *flags, "--input", image, "--output-dir", folder)
        return [np.load(Path(folder) / "output_0.npy")]


def check(photos: list[Path], budget: str, scratch: Path) -> bool:
    """Prints a row for each crop, and tells whether all were exact."""
    model, quantized = trained_networks.export_resnet(18, CACHE), CACHE / "trained_resnet_18_int8.onnx"
    samples, image, log = scratch / "samples.npy", scratch / "image.npy", scratch / "hone.db"
    np.save(samples, trained_networks.random_crops(photos, SAMPLES, seed=0))
    hone("quantize", model, "--data", samples, "--output", quantized)
    hone("tune", quantized, "--db", log, "--budget", budget)
    hone("build", quantized, "--db", log, "--output-dir", scratch)

    crops = trained_networks.random_crops(photos, CHECKS, seed=1)
    inputs = [aligned_copy(crops[:1])]
    run_float = load_onnxruntime(model, inputs, 1)
    run_library = load_hone(scratch / "libmodel.so", hone("inspect", quantized)["outputs"], inputs)
    print("| Crop of | Top class, float32 | Top class, int8 | `hone run` | The built library |")
    print("|---|---|---|---|---|", flush=True)
    exact = True
    for index, crop in enumerate(crops):
        inputs[0][0] = crop
        np.save(image, inputs[0])
        tuned, reference = hone_run(quantized, image, "--db", log), hone_run(quantized, image, "--reference")
        matches = [same_bytes(outputs, reference) for outputs in (tuned, run_library())]
        cells = [
            photos[index % len(photos)].name,
            *(str(outputs[0].argmax()) for outputs in (run_float(), tuned)),
            *("equals the reference" if match else "differs" for match in matches),
        ]
        print("| " + " | ".join(cells) + " |", flush=True)
        exact &= all(matches)
    return exact


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench trained", description=__doc__)
    parser.add_argument("photos", nargs="+", type=Path, help="samples are random crops of these")
    parser.add_argument("--budget", default="60s", help="tuning time (default 60s)")
    args = parser.parse_args()
    for photo in args.photos:
        if not photo.is_file():
            parser.error(f"there is no photo '{photo}'")
    with tempfile.TemporaryDirectory() as scratch:
        if not check(args.photos, args.budget, Path(scratch)):
            sys.exit("The tuned model's outputs differ from those of `hone run --reference`.")


if __name__ == "__main__":
    main()
