"""What `cmake --install` puts in place, and the Debian package."""

import os
import re
import shutil

import onnx
import pytest
from conftest import ROOT, needs
from make_model import make_model


@pytest.fixture
def installed(hone):
    hone.shell("cmake", "--install", hone.binary.parent, "--prefix", "my prefix")
    return hone.folder / "my prefix"


def test_the_installed_hone_names_nothing_of_the_checkout(hone, installed):
    assert re.fullmatch(r"hone \d+\.\d+\.\d+\n", hone.shell(installed / "bin/hone", "--version").stdout)
    search_paths = re.findall(r"r(?:un)?path: \[(.*)\]", hone.shell("readelf", "-d", installed / "bin/hone").stdout)
    assert all(folder.startswith("/usr/") for path in search_paths for folder in path.split(":"))
    for file in (installed / "share/cmake/hone").iterdir():
        assert str(ROOT) not in file.read_text()
    hone.shell("protoc", "-I", installed / "include", "-o", "farm.pb", "hone/v1/farm.proto")
    assert b"TrialRequest" in (hone.folder / "farm.pb").read_bytes()


def test_the_installed_manual_has_every_file_that_it_links_to(installed):
    pages = list((installed / "share/doc/hone").rglob("*.md"))
    links = [page.parent / link for page in pages for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())]
    assert len(links) > len(pages) and [link for link in links if not link.exists()] == []


@needs("dpkg-shlibdeps")
def test_the_debian_package(hone):
    if hone.sanitized:
        pytest.skip("only the release build is packaged")
    hone.shell("cpack", "--config", hone.binary.parent / "CPackConfig.cmake", "-B", ".")
    (package,) = hone.folder.glob("hone_*.deb")
    depends = re.findall(r"(?:^|, )([^ ,\n]+)", hone.shell("dpkg-deb", "--field", package, "Depends").stdout)
    assert {"libllvm19", "libxgboost0"} <= set(depends)
    assert not [name for name in depends if name.endswith("-dev")]
    listing = hone.shell("dpkg-deb", "--contents", package).stdout
    for path in [
        "bin/hone",
        "include/hone/v1/farm.proto",
        "lib/systemd/system/hone-worker@.service",
        "share/doc/hone/copyright",
        "share/cmake/hone/honeConfig.cmake",
        "share/bash-completion/completions/hone",
        "share/zsh/vendor-completions/_hone",
    ]:
        assert f" ./usr/{path}\n" in listing


COMPLETIONS = {
    "b": ["bench", "build"],
    "log ex": ["export"],
    "build m.onnx --ou": ["--output-dir"],
    "jobs watch 3 --serv": ["--server"],
    "tune --search ": ["model", "random"],
    "quantize --method = k": ["kl"],
    "tune --cpu haswell,casc": ["haswell,cascadelake"],
    "tune --db lo": [],
    "inspect ": [],
}


@pytest.mark.parametrize("typed", COMPLETIONS)
def test_completion_in_bash(hone, typed):
    script = """source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _hone "$1"; echo "${COMPREPLY[@]}" """
    done = hone.shell("bash", "-c", script, "-", ROOT / "deploy/completion/hone.bash", hone.binary, *typed.split(" "))
    assert done.stdout.split() == COMPLETIONS[typed]


@needs("fish")
def test_completion_in_fish(hone):
    hone.save(b"", "some.onnx")
    for typed, wanted in {"log ex": "export", "tune --cpu casc": "cascadelake", "inspect so": "some.onnx"}.items():
        script = f"source '{ROOT}/deploy/completion/hone.fish'; complete --do-complete 'hone {typed}'"
        environment = {"PATH": f"{hone.binary.parent}:{os.environ['PATH']}", "HOME": str(hone.folder)}
        assert hone.shell("fish", "--no-config", "-c", script, env=environment).stdout.split() == [wanted]


@pytest.mark.parametrize("words", [[], ["tuen"], ["log"], ["log", "lsit"]])
def test_a_missing_or_misspelt_command_gets_the_list(hone, words):
    message = hone(*words, status=2).stderr
    assert ("export" if "log" in words else "inspect") in message
    assert all(f"no command '{word}'" in message for word in words if word != "log")


def test_the_cmake_package(hone, installed):
    shutil.copytree(installed / "share/doc/hone/examples", project := hone.folder / "my project")
    configure = ["cmake", "-S", project / "consumer", "-G", "Ninja"]
    hone.shell(*configure, "-B", "plain", f"-Dhone_DIR={hone.binary.parent}")
    hone.shell("cmake", "--build", "plain")
    answer = hone.shell("plain/classify").stdout.split(" on ")[0]

    lists = project / "consumer/CMakeLists.txt"
    lists.write_text(lists.read_text().replace(".onnx)", ".onnx LOCK net.lock CPUS generic STRICT)"))
    (lock := project / "consumer/net.lock").write_text("")
    hone.shell(*configure, "-B", "strict", f"-DCMAKE_PREFIX_PATH={installed}")
    assert "hone tune" in hone.shell("cmake", "--build", "strict", check=False).stdout
    hone("tune", hone.example, "--cpu", "generic", "--trials", 0)
    hone("log", "export", "--output", lock)
    hone.shell("cmake", "--build", "strict")
    assert hone.shell("strict/classify").stdout.startswith(f"{answer} on generic")
    assert "no work to do" in hone.shell("cmake", "--build", "strict").stdout
    lock.write_text(lock.read_text() + "\n")
    assert "Building model" in hone.shell("cmake", "--build", "strict").stdout
    onnx.save(make_model(seed=1), project / "tiny_mobilenet.onnx")
    hone.shell("cmake", "--build", "strict")
    assert not hone.shell("strict/classify").stdout.startswith(answer)


def test_cmake_says_where_the_weights_file_is(hone):
    shutil.copytree(ROOT / "examples", project := hone.folder / "project")
    lists, program = project / "consumer/CMakeLists.txt", project / "consumer/classify.c"
    place = 'target_compile_definitions(classify PRIVATE "WEIGHTS=\\"$<TARGET_PROPERTY:net,HONE_WEIGHTS_FILE>\\"")\n'
    lists.write_text(lists.read_text().replace(".onnx)", ".onnx WEIGHTS_FILE)") + place)
    loading = "int main(void) {\n  if (net_load_weights(WEIGHTS) != NET_OK || net_weights_size() == 0) return 2;"
    program.write_text(program.read_text().replace("int main(void) {", loading))
    hone.shell("cmake", "-S", project / "consumer", "-G", "Ninja", "-B", "out", f"-Dhone_DIR={hone.binary.parent}")
    hone.shell("cmake", "--build", "out")
    assert "] = " in hone.shell("out/classify").stdout
