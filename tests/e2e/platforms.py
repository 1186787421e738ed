"""Links tests/support/run_anywhere.c with a library for any platform, and runs that with what Linux has for it."""

import os
import platform
import re
import shutil
import struct
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import macho
import numpy as np

SUPPORT = Path(__file__).resolve().parents[1] / "support"
WINE, WINE_SERVER = "/usr/lib/wine/wine64", "/usr/lib/wine/wineserver64"
STRICT = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-O1"]
FREESTANDING = ["-ffreestanding", "-nostdlibinc", "-fno-stack-protector", "-funwind-tables"]


class Way(NamedTuple):
    platform: str
    is_arm: bool
    library: str
    programs: tuple[str, ...]

    def lacks(self):
        if platform.machine() != "x86_64":
            return "an x86-64 machine"
        return next((program for program in self.programs if not shutil.which(program)), None)


WAYS = {
    "linux": Way("linux", False, "libmodel.a", ("cc",)),
    "linux-arm": Way("linux", True, "libmodel.a", ("aarch64-linux-gnu-gcc", "qemu-aarch64")),
    "musl-static": Way("linux", False, "libmodel.a", ("musl-gcc",)),
    "musl-shared": Way("linux", False, "libmodel.so", ("musl-gcc",)),
    "windows-static": Way("windows", False, "model.lib", (WINE, "clang-19", "lld-link-19", "llvm-dlltool-19")),
    "windows-dll": Way("windows", False, "model.dll.lib", (WINE, "clang-19", "lld-link-19", "llvm-dlltool-19")),
    "macos-static": Way("macos", False, "libmodel.a", ("clang-19", "llvm-jitlink-19", "llvm-objcopy-19")),
    "macos-dylib": Way("macos", False, "libmodel.dylib", ("llvm-objdump-19",)),
    "macos-arm": Way("macos", True, "libmodel.dylib", ("llvm-objdump-19", "aarch64-linux-gnu-gcc", "qemu-aarch64")),
}


@contextmanager
def wine_in(folder):
    """Gives the environment of a new Windows, whose server stays until the end."""
    settings = {"WINEPREFIX": str(folder), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml=;winedbg.exe=d"}
    environment = os.environ | settings
    quiet = {
        "env": environment,
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.DEVNULL,
    }
    subprocess.run([WINE_SERVER, "-p"], check=True, **quiet)
    try:
        subprocess.run([WINE, "cmd", "/c", "exit"], check=True, timeout=300, **quiet)
        yield environment
    finally:
        for flag in ("-k", "-w"):
            subprocess.run([WINE_SERVER, flag], check=False, **quiet)
        shutil.rmtree(folder)


def link_for_windows(hone, out, library, flags):
    """As MSVC would. Without its libraries, the program imports what it lacks from kernel32 and msvcrt."""
    source = SUPPORT / "run_anywhere.c"
    hone.shell(
        "clang-19", "--target=x86_64-pc-windows-msvc", *flags, *FREESTANDING, "-c", source, "-o", out / "main.obj"
    )
    wanted = set(hone.shell("llvm-nm-19", "-uj", out / "main.obj", out / "model.lib").stdout.split())
    imports = {"kernel32": "[A-Z][A-Za-z]+", "msvcrt": "malloc|mem[a-z]+"}
    for dll, pattern in imports.items():
        names = "\n".join(name for name in wanted if re.fullmatch(pattern, name))
        (out / f"{dll}.def").write_text(f"LIBRARY {dll}.dll\nEXPORTS\n{names}\n")
        hone.shell("llvm-dlltool-19", "-m", "i386:x86-64", "-d", f"{dll}.def", "-l", f"{dll}.lib", cwd=out)
    inputs = ["main.obj", library, *(f"{dll}.lib" for dll in imports)]
    hone.shell("lld-link-19", "/nodefaultlib", "/entry:main", "/WX", "/out:main.exe", *inputs, cwd=out)
    return [WINE, out / "main.exe"]


def link_in_memory(hone, out, flags):
    source = SUPPORT / "run_anywhere.c"
    hone.shell("clang-19", "--target=x86_64-apple-macos11", *flags, *FREESTANDING, "-c", source, "-o", out / "main.o")
    renames = [f"--redefine-sym=_{name}=_macos_{name}" for name in macho.TRANSLATED]
    hone.shell("llvm-objcopy-19", *renames, out / "libmodel.a", out / "renamed.a")
    hone.shell("cc", *STRICT, "-shared", "-fPIC", SUPPORT / "as_macos.c", "-o", out / "as_macos.so")
    return ["llvm-jitlink-19", f"--preload={out}/as_macos.so", "--entry=_main", out / "main.o", out / "renamed.a"]


def link(hone, way, out, awaits_a_helper=False):
    """Gives the command that runs the program. `out` has the library's files."""
    kind, flags = WAYS[way], [*STRICT, f"-I{out}", *["-DAWAITS_A_HELPER"] * awaits_a_helper]
    if kind.platform == "windows":
        return link_for_windows(hone, out, kind.library, flags)
    if way == "macos-static":
        return link_in_memory(hone, out, flags)
    inputs = [SUPPORT / "run_anywhere.c", out / kind.library]
    if kind.platform == "macos":
        (out / "image.s").write_text(macho.as_assembly(hone, out / kind.library))
        inputs[1:] = [out / "image.s", SUPPORT / "as_macos.c", "-Wl,--no-warn-rwx-segments"]
    compiler = "aarch64-linux-gnu-gcc" if kind.is_arm else "musl-gcc" if way.startswith("musl") else "cc"
    linking = ["-static"] if way == "musl-static" else [f"-Wl,-rpath,{out},--fatal-warnings"]
    hone.shell(compiler, *flags, "-Wno-builtin-declaration-mismatch", *inputs, *linking, "-pthread", "-o", out / way)
    return [*["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", "max"] * kind.is_arm, out / way]


class Answer(NamedTuple):
    result: int
    cpu: str
    had_a_helper: bool
    outputs: list[np.ndarray]


def run(command, sizes, inputs, like, weights="", environment=None):
    """`like` has an array of each output's type, and a capacity in bytes."""

    def counted(data):
        return struct.pack("<q", len(data)) + data

    given = counted(str(weights).encode() + b"\0") + np.array(sizes, "<i8").tobytes()
    given += b"".join(counted(np.ascontiguousarray(array).tobytes()) for array in inputs)
    given += np.array([capacity for _, capacity in like], "<i8").tobytes()
    # Files, since the services that wine starts would keep a pipe open.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        done = subprocess.run(command, input=given, stdout=out, stderr=err, env=environment, timeout=120, check=False)
        assert done.returncode == 0, (done.returncode, os.pread(err.fileno(), 2000, 0))
        out.seek(0)
        rest = memoryview(out.read())

    def take(count=None):
        nonlocal rest
        count = number() if count is None else count
        taken, rest = rest[:count], rest[count:]
        return bytes(taken)

    def number():
        return struct.unpack("<q", take(8))[0]

    answer = Answer(number(), take().decode(), number() > 0, [])
    for dtype, _ in like if answer.result == 0 else []:
        shape = np.frombuffer(take(), "<i8")
        answer.outputs.append(np.frombuffer(take(), dtype, int(shape.prod())).reshape(shape))
    return answer


def uses_of_x18(hone, library):
    """Apple keeps that register for itself."""
    listing = hone.shell("llvm-objdump-19", "-d", "--mattr=+dotprod,+i8mm", "--no-show-raw-insn", library).stdout
    assert re.search(r"\bx17\b", listing)
    return re.findall(r".*\b[xw]18\b.*", listing)
