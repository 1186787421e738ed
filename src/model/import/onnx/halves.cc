#include "src/model/import/onnx/halves.h"

#include <algorithm>
#include <set>

namespace hone {
namespace {

bool IsAmong(const FileNode& node, std::initializer_list<const char*> types) {
  return std::ranges::count(types, node.origin.type) > 0;
}

bool Dequantizes(const FileNode& node) { return IsAmong(node, {"DequantizeLinear", "com.microsoft.DequantizeLinear"}); }
bool Quantizes(const FileNode& node) { return IsAmong(node, {"QuantizeLinear", "com.microsoft.QuantizeLinear"}); }
bool Multiplies(const FileNode& node) { return IsAmong(node, {"Conv", "ConvTranspose", "Gemm", "MatMul"}); }

}  // namespace

std::vector<bool> FindResultsInsideQuantizedLayers(const std::vector<FileNode>& nodes,
                                                   const std::vector<int>& outputs) {
  std::map<int, std::vector<const FileNode*>> readers;
  std::set<int> dequantized;
  for (const FileNode& node : nodes) {
    for (const int value : node.inputs) readers[value].push_back(&node);
    if (Dequantizes(node)) dequantized.insert(node.outputs.begin(), node.outputs.end());
  }
  const std::set<int> leaving(outputs.begin(), outputs.end());
  const auto all_readers = [&](const FileNode& node, const auto& holds) {
    if (node.outputs.empty() || node.outputs[0] < 0 || leaving.contains(node.outputs[0])) return false;
    return std::ranges::all_of(readers[node.outputs[0]], [&](const FileNode* reader) { return holds(*reader); });
  };
  const auto quantizes_or_clamps_first = [&](const FileNode& node) {
    return Quantizes(node) || (IsAmong(node, {"Relu", "Clip"}) && all_readers(node, Quantizes));
  };
  const auto is_quantized_operator = [&](const FileNode& node) {
    return !node.inputs.empty() && dequantized.contains(node.inputs[0]) && all_readers(node, quantizes_or_clamps_first);
  };
  const auto takes_integers = [&](const FileNode& node) {
    return Multiplies(node) || is_quantized_operator(node) ||
           (IsAmong(node, {"Reshape", "Transpose"}) && all_readers(node, Multiplies));
  };

  std::vector<bool> inside;
  inside.reserve(nodes.size());
  for (const FileNode& node : nodes) {
    const bool clamps_before_quantizing = !Quantizes(node) && quantizes_or_clamps_first(node);
    inside.push_back(Dequantizes(node) ? all_readers(node, takes_integers)
                                       : is_quantized_operator(node) || clamps_before_quantizing);
  }
  return inside;
}

}  // namespace hone
