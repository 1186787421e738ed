"""onnxruntime with hone as its provider."""

import onnxruntime
import pytest
from conftest import ROOT, Hone

PROVIDER, CPU = "HoneExecutionProvider", "CPUExecutionProvider"
LIBRARY = Hone.binary.with_name("libhone_provider.so")
ONNXRUNTIME = ROOT / ".cache/onnxruntime"

needs_provider = pytest.mark.skipif(not LIBRARY.exists(), reason="this build has no provider")


def session_options(**fields):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    for name, value in fields.items():
        setattr(options, name, value)
    return options


def host(package, model, options=None, **provider_options):
    package.register_provider()
    providers = [(PROVIDER, provider_options), CPU]
    return onnxruntime.InferenceSession(model, options or session_options(), providers=providers, enable_fallback=False)


def operators_of(session, provider):
    """For hone, a list for each part. For the CPU, one for each node."""
    groups = session.get_provider_graph_assignment_info()
    return [[node.op_type for node in group.get_nodes()] for group in groups if group.ep_name == provider]


def left_to_host(session):
    return sorted(kind for group in operators_of(session, CPU) for kind in group)
