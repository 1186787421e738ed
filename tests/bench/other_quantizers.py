"""onnxruntime's quantizer and NNCF, each as its manual advises for the kind of model."""

import contextlib
import io
import logging
from pathlib import Path

import onnx
from encoders import Samples
from onnxruntime import quantization
from precision_cases import Case
from runtimes import Arrays

# Both keep the scales of channels in QDQ nodes, which older opsets lack.
OPSET = 13


def prepared(case: Case) -> onnx.ModelProto:
    model = onnx.load(case.model)
    del model.graph.value_info[:]  # The quantizers transpose some weights, and then trip over their stated shapes.
    is_old = next(entry.version for entry in model.opset_import if not entry.domain) < OPSET
    return onnx.version_converter.convert_version(model, OPSET) if is_old else model


def feeds_of(model: onnx.ModelProto, samples: list[Arrays]) -> list[dict[str, object]]:
    return [{port.name: array for port, array in zip(model.graph.input, sample, strict=True)} for sample in samples]


def quantize_with_onnxruntime(case: Case, output: Path) -> None:
    logging.disable(logging.WARNING)
    model, signed = prepared(case), quantization.QuantType.QInt8
    if case.is_transformer:
        quantization.quantize_dynamic(model, output, per_channel=True, weight_type=signed)
        return
    feeds = Samples(feeds_of(model, case.calibration))
    onnx.save(model, output)
    quantization.quant_pre_process(output, output, skip_symbolic_shape=True)
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(output, output, feeds, per_channel=True, activation_type=unsigned, weight_type=signed)


def quantize_with_nncf(case: Case, output: Path) -> None:
    import nncf
    import openvino

    logging.disable(logging.WARNING)
    model = openvino.Core().read_model(case.model)
    kind = {"model_type": nncf.ModelType.TRANSFORMER} if case.is_transformer else {}
    samples = nncf.Dataset(case.calibration, tuple)
    with contextlib.redirect_stdout(io.StringIO()):
        quantized = nncf.quantize(
            model, samples, preset=nncf.QuantizationPreset.MIXED, subset_size=len(case.calibration), **kind
        )
    openvino.save_model(quantized, output, compress_to_fp16=False)
