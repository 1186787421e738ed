"""Makes the models of `./dev bench decoders`, each in a folder of its own, with the tools that their users have."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gguf
import onnx
import transformers
from ctranslate2.converters import TransformersConverter
from huggingface_hub import hf_hub_download, snapshot_download
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from optimum.exporters.onnx import main_export

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
LLAMA_QUANTIZE = Path(__file__).resolve().parents[2] / ".cache/llama/bin/llama-quantize"


def with_genai(folder: Path) -> None:
    source = snapshot_download(
        SMOLLM, allow_patterns=["config.json", "generation_config.json", "*.safetensors", "tok*"]
    )
    flags = ["-i", source, "-o", str(folder), "-p", "int4", "-e", "cpu", "-c", str(folder / "cache")]
    # It needs the newer transformers, which the Python beneath this one has. It also loads the system's C++ library
    # before PyTorch, which needs conda-forge's.
    builder = [f"{sys.base_prefix}/bin/python", "-E", "-m", "onnxruntime_genai.models.builder"]
    environment = os.environ | {"LD_LIBRARY_PATH": f"{sys.base_prefix}/lib"}
    subprocess.run([*builder, *flags, "--extra_options", "hf_token=false"], check=True, env=environment)


def with_optimum(name: str, task: str, folder: Path) -> None:
    main_export(name, folder, task=task, do_validation=False)


def with_four_bits(folder: Path) -> None:
    model = onnx.load(made(folder.parent, "smollm_float") / "model.onnx")
    # The output layer reads the table of embeddings through a Transpose, which hides it from the quantizer.
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in [node for node in model.graph.node if node.op_type == "Transpose" and node.input[0] in stored]:
        values = onnx.numpy_helper.to_array(stored[node.input[0]])
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.T, node.output[0]))
        model.graph.node.remove(node)
    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    quantizer.model.save_model_to_file(str(folder / "model.onnx"))


def for_llama(folder: Path) -> None:
    """It has no tokenizer, which timing does not need."""
    network = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM)
    config, writer = network.config, gguf.GGUFWriter(folder / "float.gguf", "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_theta)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("no_vocab")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in network.named_parameters():
        values = parameter.detach().float().numpy()
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, and transformers rotates halves.
            values = (
                values.reshape(-1, 2, config.head_dim // 2, config.hidden_size).swapaxes(1, 2).reshape(values.shape)
            )
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    subprocess.run([LLAMA_QUANTIZE, folder / "float.gguf", folder / "model.gguf", "Q4_0"], check=True)
    (folder / "float.gguf").unlink()


def fetch_whisper(folder: Path) -> None:
    for part in ("encoder_model", "decoder_model_merged"):
        shutil.copyfile(hf_hub_download("Xenova/whisper-tiny", f"onnx/{part}_quantized.onnx"), folder / f"{part}.onnx")


def for_ctranslate2(folder: Path) -> None:
    TransformersConverter("openai/whisper-tiny").convert(str(folder), quantization="int8", force=True)


MAKERS: dict[str, Callable[[Path], None]] = {
    "smollm_genai": with_genai,
    "smollm_float": partial(with_optimum, SMOLLM, "text-generation-with-past"),
    "smollm_optimum": with_four_bits,
    "smollm_llama": for_llama,
    "flan_t5": partial(with_optimum, "google/flan-t5-small", "text2text-generation-with-past"),
    "whisper": fetch_whisper,
    "whisper_ctranslate2": for_ctranslate2,
}


def made(root: Path, name: str) -> Path:
    if not (folder := root / name).exists():
        (unfinished := root / f"{name}.part").mkdir(parents=True, exist_ok=True)
        MAKERS[name](unfinished)
        unfinished.rename(folder)
    return folder


if __name__ == "__main__":
    for wanted in sys.argv[2:]:
        made(Path(sys.argv[1]), wanted)
