"""Libraries for macOS, Windows and musl give the bytes that Linux's do."""

import os
import re
import shutil

import macho
import numpy as np
import platforms
import pytest
from conftest import ROOT, files, needs
from models import Onnx, values
from platforms import WAYS

pytestmark = pytest.mark.xdist_group("platforms")
OTHER_WAYS = [way for way in WAYS if not way.startswith("linux")]
HAS_TWO_CPUS = len(os.sched_getaffinity(0)) > 1
NEEDS_WEIGHTS, DAMAGED_WEIGHTS = 8, 10


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    with platforms.wine_in(tmp_path_factory.mktemp("wine")) as environment:
        yield environment


@pytest.fixture
def environment(request, way):
    if lacking := WAYS[way].lacks():
        pytest.skip(f"needs {lacking}")
    return request.getfixturevalue("wine") if WAYS[way].platform == "windows" else dict(os.environ)


def build(hone, way, model, *flags):
    cpus = "apple-m1,apple-m2" if WAYS[way].is_arm else "haswell,cascadelake"
    hone("build", model, "--platform", WAYS[way].platform, "--cpu", cpus, "--output-dir", way, *flags)
    return hone.folder / way


@pytest.mark.parametrize("way", OTHER_WAYS)
def test_the_example_gives_the_same_bytes_with_threads_open_sizes_and_a_weights_file(hone, way, environment):
    shape = ("--shape", "image=1..4x3x96x96")
    out = build(hone, way, hone.example, *shape, "--threads", 2, "--weights-file")
    command = platforms.link(hone, way, out, awaits_a_helper=HAS_TWO_CPUS)
    image = values(np.float32, 3, 3, 96, 96)
    (expected,) = hone.run(hone.example, [image], "--reference", *shape)

    def run(weights, **settings):
        return platforms.run(
            command, [3], [image], [(expected.dtype, expected.nbytes)], weights, environment | settings
        )

    weights = (out / "model.weights").rename(out / "poids é €")
    answer = run(weights)
    assert (answer.result, answer.had_a_helper) == (0, HAS_TWO_CPUS)
    assert answer.outputs[0].tobytes() == expected.tobytes()
    if WAYS[way].is_arm:
        # These are LLVM's first names for the cores of the M1 and the M2.
        newer = run(weights, HAS_I8MM="1")
        assert (answer.cpu, newer.cpu, newer.outputs[0].tobytes()) == ("apple-a14", "apple-a15", expected.tobytes())
    else:
        here = platforms.link(hone, "linux", build(hone, "linux", hone.example, "--max-batch", 1))
        assert answer.cpu == platforms.run(here, [], [image[:1]], [(expected.dtype, expected.nbytes)]).cpu

    assert run(out / "missing").result == NEEDS_WEIGHTS
    weights.write_bytes(b"")
    assert run(weights).result == DAMAGED_WEIGHTS


@pytest.mark.parametrize("way", ["windows-static", "windows-dll"])
def test_frames_of_many_pages_are_probed(hone, way, environment):
    """Each of the slices has sizes of its own, which a run works out on its stack."""
    model, x = Onnx(), values(np.int32, 700)
    name = model.input(x)
    model.op("Concat", *(model.op("Slice", name, np.array([0]), np.array([-end])) for end in range(1, 600)), axis=0)
    out = build(hone, way, hone.save(model), "--shape", "600..800")
    assert "<hone_probe_stack>" in hone.shell("llvm-objdump-19", "-d", out / "model.lib").stdout
    expected = np.concatenate([x[:-end] for end in range(1, 600)])
    answer = platforms.run(platforms.link(hone, way, out), [700], [x], [(x.dtype, expected.nbytes)], "", environment)
    np.testing.assert_array_equal(answer.outputs[0], expected)


@needs("llvm-objdump-19")
def test_a_dylib_for_arm_is_signed_and_leaves_x18_alone(hone):
    out = build(hone, "macos-arm", hone.example, "--threads", 2, "--weights-file")
    assert macho.check_signature((out / "libmodel.dylib").read_bytes()) == "libmodel.dylib"
    assert platforms.uses_of_x18(hone, out / "libmodel.dylib") == []
    assert platforms.uses_of_x18(hone, build(hone, "linux-arm", hone.example) / "libmodel.so") != []
    used = hone.shell("llvm-objdump-19", "--macho", "--dylibs-used", out / "libmodel.dylib").stdout
    assert re.findall(r"\t(\S+) ", used) == ["@rpath/libmodel.dylib", "/usr/lib/libSystem.B.dylib"]


@pytest.mark.parametrize(
    ("platform", "names"),
    [("macos", ["libnet.a", "libnet.dylib", "net.h"]), ("windows", ["net.lib", "net.dll", "net.dll.lib", "net.h"])],
)
def test_linux_tunes_for_all_and_a_build_repeats(hone, package, monkeypatch, platform, names):
    options = {"platform": platform, "name": "net", "cpu": "haswell", "lock": ROOT / "tests/fixtures/0.1.lock"}
    first = package.build(hone.example, "first", strict=True, **options)
    monkeypatch.setenv("LINK", "g++")
    monkeypatch.setenv("_LINK_", "/debug")
    package.build(hone.example, "second", strict=True, **options)
    assert [file.name for file in first.files] == names and first.library.name == names[1]
    assert [file for file in first.files if os.access(file, os.X_OK)] == [first.library]
    assert files(hone.folder / "first") == files(hone.folder / "second")
    with pytest.raises(package.HoneError, match="for Windows or macOS"):
        package.InferenceSession(first.library)


def test_a_build_that_is_unlikely_to_be_meant_says_so(hone):
    command = ("build", hone.example, "--output-dir")
    assert "add --platform macos" in hone(*command, "linux", "--cpu", "apple-m1").stderr
    assert hone(*command, "linux", "--cpu", "apple-m1", "--platform", "linux").stderr == ""
    assert "--cpu apple-m1" in hone(*command, "macos", "--platform", "macOS").stderr
    assert "for x86-64" in hone.refusal(*command, "windows", "--cpu", "apple-m1", "--platform", "windows")


@pytest.mark.parametrize(("first", "second"), [("linux", "macos"), ("macos", "windows"), ("windows", "linux")])
def test_a_build_leaves_another_platforms_header_alone(hone, first, second):
    command = ("build", hone.example, "--cpu", "haswell", "--output-dir", "out", "--platform")
    hone(*command, first)
    before = files(hone.folder / "out")
    assert "its own --output-dir" in hone.refusal(*command, second)
    assert files(hone.folder / "out") == before
    hone(*command, second, "--name", "another")


@pytest.mark.parametrize("name", ["aux", "COM1"])
def test_no_file_for_windows_gets_the_name_of_a_device(hone, name):
    command = ("build", hone.example, "--cpu", "haswell", "--output-dir", "out", "--name", name)
    assert "give another --name" in hone.refusal(*command, "--platform", "windows")
    hone(*command)


@needs("clang-19")
@pytest.mark.parametrize("language", ["/TC", "/TP"])
def test_the_header_suits_msvc(hone, language):
    out = build(hone, "windows-dll", hone.example)
    (out / "user.c").write_text('#include "model.h"\nint Rank(void) { return model_input(0)->rank; }\n')
    flags = ["--target=x86_64-pc-windows-msvc", "/W4", "/WX", "/permissive-", "/clang:-ffreestanding", "/Zs", language]
    assert hone.shell("clang-19", "--driver-mode=cl", *flags, "user.c", cwd=out).stderr == ""


@needs("clang-19")
@pytest.mark.parametrize("way", ["macos-arm", "macos-dylib"])
@pytest.mark.parametrize("architecture", ["arm64", "x86_64"])
def test_a_universal_program_cannot_take_the_other_architectures_workspace_size(hone, way, architecture):
    out = build(hone, way, hone.example)
    (out / "user.c").write_text('#include "model.h"\nchar workspace[MODEL_WORKSPACE_SIZE];\n')
    flags = [f"--target={architecture}-apple-macos11", "-ffreestanding", "-fsyntax-only"]
    errors = hone.shell("clang-19", *flags, "user.c", cwd=out, check=False).stderr
    is_its_own = WAYS[way].is_arm == (architecture == "arm64")
    assert errors == "" if is_its_own else "undeclared identifier 'MODEL_WORKSPACE_SIZE'" in errors


def configure(hone, system, *settings, **options):
    shutil.copy(hone.example, hone.folder / "net.onnx")
    (hone.folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(user NONE)\nfind_package(hone REQUIRED)\n"
        "hone_add_model(net MODEL net.onnx CPUS haswell THREADS 2)\n"
        'file(GENERATE OUTPUT linked CONTENT "$<TARGET_FILE:net>")\n'
    )
    settings = [f"-DCMAKE_SYSTEM_NAME={system}", f"-Dhone_DIR={hone.binary.parent}", *settings]
    return hone.shell("cmake", "-S", ".", "-B", "out", "-G", "Ninja", *settings, **options)


@pytest.mark.parametrize(
    ("toolchain", "words"),
    [(["WindowsStore"], "not for WindowsStore"), (["Darwin", "-DCMAKE_OSX_ARCHITECTURES=arm64;x86_64"], "with lipo")],
)
def test_cmake_refuses_a_toolchain_that_one_library_cannot_serve(hone, toolchain, words):
    done = configure(hone, *toolchain, check=False)
    assert done.returncode == 1 and words in " ".join(done.stderr.split())


@pytest.mark.parametrize(("system", "library"), [("Windows", "net.lib"), ("Darwin", "libnet.a")])
def test_cmake_takes_the_platform_from_the_toolchain(hone, system, library):
    configure(hone, system)
    hone.shell("cmake", "--build", "out")
    linked = hone.folder / "out/net.hone" / library
    assert (hone.folder / "out/linked").read_text() == str(linked)
    flags = ["--platform", "macos" if system == "Darwin" else "windows", "--cpu", "haswell", "--threads", 2]
    hone("build", "net.onnx", "--name", "net", *flags, "--output-dir", "direct")
    assert linked.read_bytes() == (hone.folder / "direct" / library).read_bytes()
