#include "src/model/import/other_formats.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace hone {
namespace {

using absl::StartsWith;
using absl::StrContains;

// docs/models.md has the same lines.
constexpr const char* kKeras = R"(
  import keras
  keras.models.load_model("MODEL", compile=False).export("saved_model")
  import tensorflow as tf
  open("model.tflite", "wb").write(tf.lite.TFLiteConverter.from_saved_model("saved_model").convert()))";
constexpr const char* kSavedModel = R"(
  import tensorflow as tf
  open("model.tflite", "wb").write(tf.lite.TFLiteConverter.from_saved_model("FOLDER").convert()))";
constexpr const char* kFrozenGraph = R"(
  import tensorflow as tf
  converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph("MODEL", ["INPUT"], ["OUTPUT"])
  open("model.tflite", "wb").write(converter.convert()))";
constexpr const char* kPyTorch = R"(
  import torch
  net = YourNetwork()
  net.load_state_dict(torch.load("MODEL"))
  torch.onnx.export(net.eval(), (torch.zeros(1, 3, 224, 224),), "model.onnx"))";
constexpr const char* kMxnet = R"(
  import mxnet, numpy
  mxnet.onnx.export_model("MODEL-symbol.json", "MODEL-0000.params", [(1, 3, 224, 224)], [numpy.float32], "model.onnx"))";

absl::Status Convert(absl::string_view what, const char* recipe) {
  return Invalid("this is ", what,
                 ", and hone reads .tflite and .onnx. Convert it in Python, with your own names for those in capitals:",
                 recipe, "\nThen `hone quantize` makes it int8");
}

// An archive lists its members at its end.
absl::Status RefuseArchive(absl::string_view bytes) {
  const absl::string_view listing = bytes.substr(bytes.size() - std::min<size_t>(bytes.size(), 1 << 20));
  if (StrContains(listing, "data.pkl")) return Convert("a PyTorch checkpoint", kPyTorch);
  if (StrContains(listing, "config.json") || StrContains(listing, ".h5")) return Convert("a Keras model", kKeras);
  return Invalid(
      "this is a zip archive. Unpack it, or if it is a Keras or PyTorch model, convert it to .tflite or .onnx");
}

}  // namespace

absl::Status CheckForOtherFormats(absl::string_view bytes) {
  if (bytes.empty()) return Invalid("the file is empty. Download or export the model again");
  if (StartsWith(bytes, "version https://git-lfs"))
    return Invalid("this is a Git LFS pointer, not the model. Fetch the model with `git lfs pull`");
  const std::string head = absl::AsciiStrToLower(absl::StripLeadingAsciiWhitespace(bytes.substr(0, 512)));
  if (StartsWith(head, "<") && (StrContains(head, "<html") || StrContains(head, "<!doctype")))
    return Invalid("this is an HTML page, not a model. Download it again from the link to the raw file");
  if (StartsWith(bytes, "\x1F\x8B")) return Invalid("this is a gzip archive. Unpack it first");
  if (StartsWith(bytes, "PK\x03\x04")) return RefuseArchive(bytes);
  if (bytes.size() >= 8 && bytes.substr(4, 4) == "ORTM")
    return Invalid("this is a .ort file, in onnxruntime's own format. Give the .onnx file that it was converted from");
  if (StartsWith(bytes, "MZ") || StartsWith(bytes, "\xCF\xFA\xED\xFE"))
    return Invalid("this is a library or a program for Windows or macOS. Give the model that it was built from");
  if (StartsWith(bytes, "\x89HDF")) return Convert("a Keras HDF5 model", kKeras);
  if (StartsWith(bytes, "\x80\x02\x8A\x0A")) return Convert("a PyTorch checkpoint", kPyTorch);
  if (StartsWith(head, "{") && StrContains(bytes, "\"arg_nodes\"")) return Convert("an MXNet symbol file", kMxnet);
  if (StartsWith(bytes, absl::string_view("\x12\x01\0\0\0\0\0\0", 8)))
    return Convert("an MXNet file of parameters", kMxnet);
  return absl::OkStatus();
}

absl::Status CheckForTensorFlowGraph(absl::string_view bytes) {
  if (!StrContains(bytes, "\x12\x0BPlaceholder")) return absl::OkStatus();
  if (StartsWith(bytes, "\x08\x01\x12")) return Convert("a part of a TensorFlow SavedModel folder", kSavedModel);
  return StartsWith(bytes, "\x0A") ? Convert("a frozen TensorFlow graph", kFrozenGraph) : absl::OkStatus();
}

absl::Status RefuseFolder(bool is_saved_model) {
  return is_saved_model ? Convert("a TensorFlow SavedModel folder", kSavedModel)
                        : Invalid("this is a folder. Give the .tflite or .onnx file in it");
}

}  // namespace hone
