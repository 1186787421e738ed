"""Lists what programs can rely on, one thing a line. As a script, it prints the list for tests/fixtures/surface.txt."""

import dataclasses
import inspect
import json
import sys
import tempfile
import urllib.request
from pathlib import Path

import numpy as np
from conftest import ROOT, Hone
from farm import Farm, wait_for
from google.protobuf import descriptor_pb2
from models import Onnx, values

# Both ends are the same binary.
INTERNAL_MESSAGES = {"ChildRequest", "ChildEvent", "ExtractionRequest"}
# Their keys are data.
MAPS = {"peak_macs_per_second", "failures"}


def message_lines(message, scope):
    name = f"{scope}.{message.name}"
    for field in message.field:
        kind = field.type_name or field.Type.Name(field.type)
        yield f"proto {name}.{field.name} = {field.number}: {field.Label.Name(field.label)} {kind}"
    for enum in message.enum_type:
        yield from (f"proto {name}.{enum.name}.{value.name} = {value.number}" for value in enum.value)
    for inner in message.nested_type:
        yield from message_lines(inner, name)


def protocol(hone, folder=ROOT / "proto"):
    hone.shell("protoc", "-I", folder, "-o", "all.pb", *folder.rglob("*.proto"))
    for file in descriptor_pb2.FileDescriptorSet.FromString((hone.folder / "all.pb").read_bytes()).file:
        for message in file.message_type:
            if message.name not in INTERNAL_MESSAGES:
                yield from message_lines(message, file.package)
        for service in file.service:
            for call in service.method:
                request = "stream " * call.client_streaming + call.input_type
                response = "stream " * call.server_streaming + call.output_type
                yield f"proto {file.package}.{service.name}/{call.name}: {request} -> {response}"


def symbols(hone):
    hone("build", hone.example, "--output-dir", ".")
    for library, flags in ("libmodel.so", ["--dynamic"]), ("libmodel.a", []):
        listing = hone.shell("nm", "--extern-only", "--defined-only", "--format=just-symbols", *flags, library)
        yield from (f"symbol {library} {name}" for name in listing.stdout.split() if not name.endswith(":"))
    for line in hone.shell("cc", "-E", "-dM", "model.h").stdout.splitlines():
        if (name := line.split()[1]).startswith("MODEL_"):
            yield f"symbol model.h {name}"


def flags(hone, *command):
    for flag in hone("internal-complete", *command, "-").stdout.split():
        yield " ".join(["flag hone", *command, flag])
    for inner in hone("internal-complete", *command, "").stdout.split():
        yield from flags(hone, *command, inner)


def keys(value, path):
    if isinstance(value, list):
        for item in value:
            yield from keys(item, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            if key not in MAPS:
                yield from keys(item, f"{path}.{key}")


def json_keys(hone):
    floats = Onnx()
    floats.op("MatMul", floats.input(values(np.float32, 1, 8)), values(np.float32, 8, 4))
    np.save(hone.folder / "samples.npy", values(np.float32, 5, 8))
    image = hone.input_flags([values(np.float32, 1, 3, 96, 96)])
    for command, arguments in {
        "inspect": [hone.example],
        "quantize": [hone.save(floats.bytes()), "--data", "samples.npy", "--output", "q.onnx"],
        "tune": [hone.example, "--trials", 12],
        "capacity": [hone.example, "--cores", 1],
        "build": [hone.example, "--output-dir", "out"],
        "run": [hone.example, "--output-dir", "out", *image],
        "bench": [hone.example, "--profile"],
        "log list": [],
        "log lookup": [hone.example],
        "log export": ["--output", "m.lock"],
        "log import": ["m.lock"],
        "log merge": ["hone.db", "--db", "copy.db"],
        "log prune": [],
        "log retry": [],
        "report": ["--output", "report.html"],
    }.items():
        yield from keys(hone.json(*command.split(), *arguments), f"json {command}: ")


def parameters(function, name):
    """A parameter that may be given by position keeps its place."""
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        by_position = parameter.kind == parameter.POSITIONAL_OR_KEYWORD
        yield f"python {name}({parameter.name})" + (f" at {place}" if by_position else "")


def python_names(_hone):
    sys.path.insert(0, str(ROOT / "python"))
    import hone as package
    from hone._compare_command import make_parser

    for name in package.__all__:
        thing = getattr(package, name)
        yield f"python hone.{name}"
        if inspect.isfunction(thing) or thing is package.InferenceSession:
            yield from parameters(thing, f"hone.{name}")
        if dataclasses.is_dataclass(thing):
            yield from (f"python hone.{name}.{field.name}" for field in dataclasses.fields(thing))
        for member, value in vars(thing).items() if inspect.isclass(thing) else ():
            if not member.startswith("_"):
                yield f"python hone.{name}.{member}"
                yield from parameters(value, f"hone.{name}.{member}") if inspect.isfunction(value) else ()
    yield from (f"python hone compare {flag}" for action in make_parser()._actions for flag in action.option_strings)


def farm_answers(farm):
    def get(route):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{farm.http}/{route}") as answer:
            return answer.read().decode()

    farm.serve().worker("worker")
    farm.json("tune", farm.hone.example, "--trials", 30)
    farm.json("capacity", farm.hone.example)
    wait_for(farm.workers)
    yield from keys(farm.json("jobs"), "farm jobs: ")
    subject = f"?id=1&cpu={json.loads(get('api/overview'))['models'][0]['results'][0]['cpu']}"
    for route in "overview", "model", "task", "trials", "farm", "capacity":
        yield from keys(json.loads(get(f"api/{route}{subject}")), f"farm /api/{route}: ")
    for route in "overview.csv", "layers.csv", "trials.csv", "capacity.csv":
        columns = get(f"api/{route}{subject}").removeprefix("\ufeff").splitlines()[0].split(",")
        yield from (f"farm /api/{route}: column {number} {name}" for number, name in enumerate(columns))
    yield from (f"farm /{route}" for route in ("", "healthz", "api/assembly", "api/lock") if get(route + subject))
    yield from (f"farm /metrics: {line[7:]}" for line in get("metrics").splitlines() if line.startswith("# TYPE "))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        farm = Farm(hone := Hone(Path(folder)))
        try:
            lines = {*protocol(hone), *symbols(hone), *flags(hone), *json_keys(hone), *farm_answers(farm)}
            lines.update(python_names(hone))
        finally:
            farm.close()
    print(*sorted(lines), sep="\n")
