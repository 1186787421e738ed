"""A farm of real processes on loopback, and a client that learns the protocol from the server's reflection service."""

import json
import re
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

import grpc
from google.protobuf import descriptor_pool, json_format, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


class Farm:
    def __init__(self, hone):
        self.hone = hone
        self.processes = []
        self.address = "127.0.0.1:0"
        self.client_flags = []

    def start(self, name, *args, **options):
        with open(self.hone.folder / f"{name}.txt", "a") as messages:
            self.processes.append(self.hone.start(*args, stderr=messages, **options))
        return self.processes[-1]

    def messages(self, name):
        return (self.hone.folder / f"{name}.txt").read_text()

    def serve(self, *flags, lease="2s", **options):
        """A second call serves the same log on the same port."""
        flags = ("--db", "farm.db", "--listen", self.address, "--http", "127.0.0.1:0", "--lease", lease, *flags)
        self.server = self.start("server", "serve", "--json", *flags, **options)
        line = self.server.stdout.readline()
        assert line, self.messages("server")
        self.address, self.http = json.loads(line).values()
        return self

    def worker(self, name, *flags):
        return self.start(name, "worker", "--name", name, "--verbose", "--no-pin", "--server", self.address, *flags)

    def connect(self, *args):
        return (*args, "--server", self.address, *self.client_flags)

    def json(self, *args):
        return self.hone.json(*self.connect(*args))

    def submit(self, *args):
        return self.json("tune", *args, "--detach")["job"]

    def job(self, number):
        return next(job for job in self.json("jobs")["jobs"] if job["id"] == number)

    def workers(self):
        return {worker["name"]: worker for worker in self.json("jobs")["workers"]}

    def query(self, sql, *parameters):
        with closing(sqlite3.connect(self.hone.folder / "farm.db")) as log:
            return log.execute(sql, parameters).fetchall()

    def acknowledged(self, *names):
        return [int(number) for name in names for number in re.findall(r"stored (\d+)", self.messages(name))]

    def close(self):
        for process in self.processes:
            process.send_signal(signal.SIGKILL)
            process.communicate()


class Rpc:
    def __init__(self, address):
        self.channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
        self.pool = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(self.channel))

    def __call__(self, name, *requests, service="hone.v1.Farm"):
        """Takes and gives dictionaries."""
        method = self.pool.FindServiceByName(service).methods_by_name[name]
        request_type, response_type = map(message_factory.GetMessageClass, (method.input_type, method.output_type))
        call = self.channel.stream_stream(
            f"/{service}/{name}", request_type.SerializeToString, response_type.FromString
        )
        responses = call(iter([json_format.ParseDict(request, request_type()) for request in requests]), timeout=60)
        answers = [json_format.MessageToDict(response, preserving_proto_field_name=True) for response in responses]
        return answers if method.server_streaming else answers[0]


def make_certificates(folder):
    """An authority, `server` and `client` signed by it, and `stranger`, which signs itself."""

    def make(name, *flags):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", f"{name}.key"]
        command = ["openssl", "req", "-x509", *key, "-out", f"{name}.crt", "-subj", f"/CN={name}", *flags]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    make("ca")
    make("stranger")
    for name in ("server", "client"):
        extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
        make(name, "-CA", "ca.crt", "-CAkey", "ca.key", *extensions)
