"""Models the inner loops of default kernels for Arm CPUs with llvm-mca. Nothing is timed, and caches are left out."""

import argparse
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from compare import HONE, hone
from onnx import helper
from operator_cases import Case, case, window, x


@dataclass(frozen=True)
class Core:
    name: str
    dispatch: int  # llvm-mca's own widths are too large for Neoverse.
    multiplies_a_cycle: int


CORES = [Core("cortex-a72", 3, 1), Core("neoverse-n1", 4, 2), Core("neoverse-n2", 5, 2), Core("neoverse-v1", 8, 4)]
# The multiply-adds of each instruction.
MULTIPLIES = {r"smmla\t": 32, r"sdot\t": 16, r"smlal2?\tv\d+\.8h": 8, r"smlal2?\tv\d+\.4s": 4}


def layer(size: int, inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> Case:
    scale, zero = np.array(0.02, np.float32), np.array(0, np.int8)
    image = x(1, inputs, size, size, dtype="int8")
    weights = np.random.RandomState(0).randint(-127, 128, (outputs, inputs // groups, kernel, kernel)).astype(np.int8)
    operands = (image, scale, zero, weights, scale, zero, scale * 50, zero)
    return case("QLinearConv", *operands, group=groups, **window(kernel, stride))


LAYERS = {
    "1x1, 512 to 512": layer(28, 512, 512, 1),
    "3x3, stride 2": layer(28, 256, 256, 3, stride=2),
    "depthwise 3x3": layer(56, 144, 144, 3, groups=144),
    "depthwise 3x3, stride 2": layer(56, 144, 144, 3, stride=2, groups=144),
}


def write_in_nhwc(one: Case, path: Path) -> None:
    model, _ = one.make()
    graph = model.graph
    node = graph.node[0]
    node.name, node.input[0], node.output[0] = "layer", "planes", "result"
    graph.node.insert(0, helper.make_node("Transpose", ["in0"], ["planes"], perm=[0, 3, 1, 2]))
    graph.node.append(helper.make_node("Transpose", ["result"], ["out0"], perm=[0, 2, 3, 1]))
    _, channels, _, width = graph.input[0].type.tensor_type.shape.dim
    channels.dim_value, width.dim_value = width.dim_value, channels.dim_value
    path.write_bytes(model.SerializeToString())


def multiply_adds(lines: list[str]) -> int:
    return sum(count for line in lines for pattern, count in MULTIPLIES.items() if re.search(pattern, line))


def busiest_loop(assembly: str) -> list[str]:
    """Of the blocks that branch back to their own start, the one with the most multiply-adds."""
    loops = []
    for block in re.split(r"^(?=\.LBB)", assembly, flags=re.MULTILINE)[1:]:
        label = block.partition(":")[0]
        lines = [line for line in block.splitlines() if re.match(r"\t[a-z]", line)]
        ends = [index for index, line in enumerate(lines) if line.split()[-1] == label]
        loops += [lines[: end + 1] for end in ends[:1]]
    return max(loops, key=multiply_adds)


def cycles_of_a_turn(loop: list[str], core: Core) -> float:
    turns = 100
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core.name}", f"-dispatch={core.dispatch}"]
    report = subprocess.run(command, input="\n".join(loop), capture_output=True, text=True, check=True).stdout
    return int(report.split("Total Cycles:")[1].split()[0]) / turns


def describe(model: Path, core: Core, binary: Path) -> list[str]:
    listing = hone("inspect", model, "--emit", "asm", "--task", "layer", "--cpu", core.name, binary=binary)
    loop = busiest_loop(listing["code"])
    cycles = cycles_of_a_turn(loop, core)

    def count(pattern: str) -> int:
        return sum(bool(re.search(pattern, line)) for line in loop)

    if listing["algorithm"].startswith("depthwise"):
        rate = f"{4 * count('fcvtns') / cycles:.2f} outputs"
    else:
        share = count("|".join(MULTIPLIES)) / cycles / core.multiplies_a_cycle
        rate = f"{multiply_adds(loop) / cycles:.1f} multiply-adds ({share:.0%})"
    moves = count(r"\tmov\tv|\tld1\t.*\]\s*,|\tdup\t")
    return [listing["algorithm"], rate, str(len(loop)), str(count(r"\[sp")), str(moves)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench arm-model", description=__doc__)
    parser.add_argument("--hone", type=Path, default=HONE, metavar="PATH", help="the program whose kernels are read")
    args = parser.parse_args()
    print("| Layer | CPU | Algorithm | Each cycle | Instructions | On the stack | Moves |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "layer.onnx"
        for name, one in LAYERS.items():
            write_in_nhwc(one, model)
            for core in CORES:
                print("| " + " | ".join([name, core.name, *describe(model, core, args.hone)]) + " |", flush=True)


if __name__ == "__main__":
    main()
