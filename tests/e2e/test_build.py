import platform
import shlex
import shutil

import numpy as np
import onnx
import pytest
from conftest import ROOT, files, needs
from make_model import make_model
from models import Onnx, Tflite, onnxruntime_answer, values

IMAGE = values(np.float32, 1, 3, 96, 96)
CONSUMER = ROOT / "examples/consumer/classify.c"
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")


def sources(report):
    return {task["source"] for task in report["tasks"]}


def test_the_example_is_what_its_script_makes_and_runs_as_in_onnxruntime(hone):
    assert onnx.load(hone.example).graph == make_model().graph
    expected = onnxruntime_answer(hone.example.read_bytes(), {"image": IMAGE})[0]
    np.testing.assert_allclose(hone.run(hone.example, [IMAGE])[0], expected, rtol=0.06)


def test_tuned_default_portable_threaded_and_reference_give_the_same_bytes(hone):
    expected = hone.run(hone.example, [IMAGE], "--reference")[0].tobytes()
    assert hone.run(hone.example, [IMAGE])[0].tobytes() == expected
    hone("tune", hone.example, "--trials", 40)
    for flags in [], ["--cpu", "generic"], ["--threads", 3]:
        assert hone.run(hone.example, [IMAGE], *flags)[0].tobytes() == expected


def test_a_retrained_and_renamed_model_finds_every_task(hone):
    assert sources(hone.json("build", hone.example, "--output-dir", "lib")) == {"default"}
    assert not (hone.folder / "hone.db").exists()
    hone("tune", hone.example, "--trials", 0)
    retrained = hone.save(make_model(seed=1, prefix="v2/"))
    assert sources(hone.json("build", retrained, "--output-dir", "lib", "--strict")) == {"tuned"}
    assert sources(hone.json("log", "lookup", retrained)) == {"tuned"}
    assert {task["tuned_threads"] for task in hone.json("log", "lookup", retrained, "--threads", 2)["tasks"]} == {1}
    assert sources(hone.json("log", "lookup", retrained, "--cpu", "generic")) == {"default"}


def test_the_same_lock_gives_the_same_library_whatever_else_is_logged(hone):
    hone("tune", hone.example, "--trials", 30)
    hone("build", hone.example, "--output-dir", "from_log")
    hone("tune", hone.example, "--trials", 5, "--cpu", "generic", "--db", "other.db")
    assert hone.json("log", "merge", "other.db")["trials"] >= 5
    hone("log", "prune", "--keep", 0)
    hone("build", hone.example, "--output-dir", "merged")
    lock = hone("log", "export").stdout
    (hone.folder / "hone.db").unlink()
    hone.save(("\ufeff" + "\r\n\r\n".join(reversed(lock.splitlines()))).encode(), "m.lock")
    hone("build", hone.example, "--output-dir", "from_lock", "--lock", "m.lock", "--strict")
    assert files(hone.folder / "from_log") == files(hone.folder / "merged") == files(hone.folder / "from_lock")

    hone("log", "import", "m.lock")
    assert hone("log", "export").stdout == lock
    assert sources(hone.json("log", "list", hone.example, "--cpu", "generic")) == {"stand-in"}
    hone.save(lock.replace("\n", "\n=======\n", 1).encode(), "m.lock")
    assert "m.lock: line 2" in hone.refusal("build", hone.example, "--output-dir", "lib", "--lock", "m.lock")


@pytest.mark.parametrize("lock", [[], ["--lock", "my lock"]])
def test_strict_prints_the_commands_that_mend_it(hone, lock):
    shutil.copy(hone.example, hone.folder / "my model")
    hone.save(b"", "my lock")
    build = ["build", "my model", "--output-dir", "lib", "--strict", "--cpu", "generic", "--db", "my.db", *lock]
    commands = [shlex.split(line) for line in hone.refusal(*build).splitlines() if line.startswith("  hone ")]
    assert not (hone.folder / "lib").exists()
    hone(*commands[0][1:], "--trials", 0)
    for command in commands[1:]:
        hone(*command[1:])
    assert sources(hone.json(*build)) == {"stand-in"}


@on_x86
@needs("qemu-x86_64")
def test_a_fleet_library_chooses_by_features(hone):
    def run_on(cpu):
        return hone.shell("qemu-x86_64", "-cpu", cpu, "./classify", check=False)

    def link(cpus):
        report = hone.json("build", hone.example, "--name", "net", "--output-dir", ".", "--cpu", cpus)
        hone.shell("gcc", "-I.", CONSUMER, "libnet.a", "-o", "classify")
        return report["cpus"]

    assert link("haswell,cascadelake,znver2") == ["cascadelake", "znver2", "haswell", "generic"]
    answer = hone.shell("./classify").stdout.split(" on ")[0]
    for cpu, variant in ("Haswell", "haswell"), ("EPYC-Rome", "znver2"), ("qemu64", "generic"):
        assert run_on(cpu).stdout == f"{answer} on {variant}\n"
    link("cascadelake")
    refused = run_on("Haswell")
    assert refused.returncode == 1 and "cannot run the model" in refused.stderr


def test_variants_with_equal_layouts_share_their_weights(hone):
    model = Onnx()
    q = (np.float32(0.1), np.uint8(3))
    model.op("QLinearMatMul", model.input(values(np.uint8, 8, 1024)), *q, values(np.uint8, 1024, 1024), *q, *q)
    name = hone.save(model.bytes())
    hone("build", name, "--output-dir", ".", "--cpu", "cascadelake,icelake-server,znver4")
    assert 2 << 20 < (hone.folder / "libmodel.so").stat().st_size < 2.2 * (1 << 20)  # Once for these, once for generic.


@on_x86
@needs("aarch64-linux-gnu-gcc")
@needs("qemu-aarch64")
def test_cross_building(hone):
    flags = ["--name", "net", "--output-dir", ".", "--cpu"]
    hone("build", hone.example, *flags, "neoverse-n1,cortex-a72", "--threads", 2, env={"PATH": ""})
    hone.shell("aarch64-linux-gnu-gcc", "-I.", CONSUMER, "libnet.a", "-o", "classify")
    image = (np.arange(IMAGE.size, dtype=np.float32) % 97 / 48 - 1).reshape(IMAGE.shape)
    expected = hone.run(hone.example, [image])[0][0]
    for cpu, variant in ("neoverse-n1", "neoverse-n1"), ("cortex-a53", "cortex-a72"):
        answer = hone.shell("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", cpu, "./classify").stdout
        assert answer == f"probabilities[{expected.argmax()}] = {expected.max():.3f} on {variant}\n"
    assert "build once for" in hone.refusal("build", hone.example, *flags, "haswell,neoverse-n1")


@pytest.mark.parametrize("libraries", [["libfirst.a", "libsecond.a"], ["-L.", "-lfirst", "-lsecond", "-Wl,-rpath,."]])
def test_the_c_interface(hone, libraries):
    model = Tflite()
    model.op("RELU", [model.input(values(np.int8, 2, 3), (0.5, -1))], [model.tensor(np.int8, q=(0.5, -1))])
    model.graph.tensors[0].name = 'a "b" */ ??/ é\\'
    hone("build", hone.example, "--name", "first", "--output-dir", ".", "--threads", 2)
    hone("build", hone.save(model.bytes()), "--name", "second", "--output-dir", ".")
    strict = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-I."]
    hone.shell("gcc", "-std=c11", *strict, ROOT / "tests/e2e/two_models.c", *libraries, "-o", "program")
    hone.shell("./program")
    hone.shell("g++", *strict, "-fsyntax-only", "-x", "c++", "second.h")
    imports = hone.shell("nm", "--undefined-only", "--format=just-symbols", "libsecond.a").stdout.split()
    assert set(imports) <= {"getauxval", "memcpy", "memset"}
    exports = hone.shell("nm", "-D", "--defined-only", "--format=just-symbols", "libfirst.so").stdout.split()
    names = (
        "cpu describe_axis describe_cache describe_input describe_output explain forbid_tiles input_shape interrupt "
        "isa load_weights may_run_forever output_shape pool_create pool_destroy pool_parallel_for result_shape "
        "room_needed run run_parallel run_sized run_stateful seed_next_run state_reset state_size unload_weights "
        "weights_size workspace_size workspace_size_at"
    )
    assert " ".join(exports).replace("first_", "") == names


@pytest.mark.parametrize("name", ["hone", "hone_pool"])
def test_a_name_may_be_that_of_hones_runtime(hone, name):
    hone("build", hone.example, "--name", name, "--output-dir", ".", "--threads", 2)
    assert f" T {name}_run\n" in hone.shell("nm", "-D", f"lib{name}.so").stdout
    assert "C identifier" in hone.refusal("build", hone.example, "--name", "my-net", "--output-dir", ".")


def test_a_deep_chain_builds_with_a_small_stack(hone):
    model = Tflite()
    x = model.input(values(np.int8, 1, 4, 4, 1), (0.1, 0))
    constants = [model.constant(values(np.int8, 1, 3, 3, 1), (0.01, 0)), model.constant([0])]
    for _ in range(3000):
        x = model.op(
            "CONV_2D", [x, *constants], [model.tensor(np.int8, q=(0.1, 0))], ("Conv2D", {"strideH": 1, "strideW": 1})
        )
    hone("build", hone.save(model.bytes()), "--output-dir", ".", **hone.capped("stack", 1 << 20))
    assert "#define MODEL_WORKSPACE_SIZE" in (hone.folder / "model.h").read_text()


def test_bench_profiles_each_layer(hone):
    report = hone.json("bench", hone.example, "--profile")
    assert 0 < report["min_ms"] <= report["median_ms"]
    assert sum(layer["macs"] for layer in report["layers"]) == hone.json("inspect", hone.example)["macs"]
    assert all(layer["us"] > 0 for layer in report["layers"])


def test_export_overwrites_neither_a_log_nor_a_lock_with_nothing(hone):
    hone("tune", hone.example, "--trials", 0)
    hone("log", "export", "--output", "m.lock")
    before = files(hone.folder)
    assert "untouched" in hone.refusal("log", "export", "--output", "hone.db")
    assert "untouched" in hone.refusal("log", "export", "--output", "m.lock", "--threads", 7)
    assert files(hone.folder) == before


def test_a_profile_opens_with_totals_and_lists_layers_on_request(hone):
    timed = hone.json("bench", hone.example, "--profile")
    assert {"conv2d", "depthwise"} <= {kind["kind"] for kind in timed["kinds"]}
    assert sum(kind["us"] for kind in timed["kinds"]) == pytest.approx(sum(layer["us"] for layer in timed["layers"]))
    key = timed["layers"][1]["kernel"]
    assert key not in hone("bench", hone.example, "--profile").stdout
    assert key in hone("bench", hone.example, "--layers").stdout


def test_a_brief_build_prints_two_lines(hone):
    assert len(hone("build", hone.example, "--output-dir", "out", "--brief").stdout.splitlines()) == 2


def test_a_clouds_name_stands_for_its_cpu(hone):
    assert hone.json("build", hone.example, "--output-dir", "out", "--cpu", "Graviton3")["cpus"] == ["neoverse-v1"]


def test_a_stack_that_is_too_small_ends_at_its_guard_page(hone):
    hone("build", hone.example, "--output-dir", ".")
    hone.shell("cc", "-I.", ROOT / "tests/e2e/small_stack.c", "libmodel.a", "-o", "program")
    hone.shell("./program")
