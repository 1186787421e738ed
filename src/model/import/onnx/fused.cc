// The operators that onnxruntime's optimizers make of several others, taken apart again.
#include <algorithm>

#include "src/model/graph/functions.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/onnx/node.h"

namespace hone {
namespace {

using Call = const OnnxNode&;

// Runs another operator's converter on x, with these attributes in the place of the node's.
TensorId Activated(Call n, const OnnxConverters& activations, const std::string& name, TensorId x,
                   const std::map<std::string, float>& attributes) {
  if (name.empty()) return x;
  if (!activations.contains(name)) return n.b.Fail(Unsupported("activation '", name, "' is not supported"));
  OnnxDetails details = n.BlankDetails();
  for (const auto& [attribute, value] : attributes) details.numbers[attribute] = Array::FromFloats({}, {value});
  return n.b.ok() ? activations.at(name)(OnnxNode(n.b, {x}, n.opset, details)).front() : kNoTensor;
}

std::string ActivationOf(Call n) {
  const std::vector<std::string> names = n.Texts("activation");
  return names.empty() ? "" : names[0];
}

// Inputs: those of Conv, and a tensor that is added before the activation.
TensorId FusedConv(Call n, const OnnxConverters& activations) {
  TensorId y = OnnxConv(n, n.in(0), n.in(1), n.optional(2));
  if (n.has(3)) y = n.b.Binary(Opcode::kAdd, y, n.in(3));
  const std::string name = ActivationOf(n);
  const std::array names = {name == "Clip" ? "min" : "alpha", name == "Clip" ? "max" : "beta"};
  const std::vector<float> values = n.Numbers("activation_params").value_or(Array({DType::kFloat32, {0}})).Floats();
  std::map<std::string, float> attributes;
  for (size_t i = 0; i < std::min(values.size(), names.size()); ++i) attributes[names[i]] = values[i];
  return Activated(n, activations, name, y, attributes);
}

TensorId FusedGemm(Call n, const OnnxConverter& gemm, const OnnxConverters& activations) {
  std::map<std::string, float> attributes;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (n.Has("activation_" + name)) attributes[name] = n.Float("activation_" + name, 0);
  }
  return Activated(n, activations, ActivationOf(n), gemm(n).front(), attributes);
}

// With transBatch, the first axis belongs to the matrix, and moves to the place before the last.
TensorId FusedMatMul(Call n) {
  GraphBuilder& b = n.b;
  const auto side = [&](size_t index, const std::string& letter) {
    const TensorId x = n.Flag("transBatch" + letter) ? MoveAxis(b, n.in(index), 0, -2) : n.in(index);
    return n.Flag("trans" + letter) && b.rank(x) > 1 ? SwapLastAxes(b, x) : x;
  };
  const TensorId left = side(0, "A");
  const TensorId product = MatMul(b, left, side(1, "B"));
  const float alpha = n.Float("alpha", 1);
  return alpha == 1 ? product : b.Binary(Opcode::kMul, product, b.Scalar(b.dtype(product), alpha));
}

// Inputs: words and segments; five tables, as EmbedLayerNormalization has them; a mask; their scales; their zero
// points.
TensorIds QuantizedEmbedding(Call n, const OnnxConverter& dequantize, const OnnxConverter& embed) {
  constexpr size_t kTables = 5;
  constexpr size_t kFirstTable = 2;
  constexpr size_t kMask = kFirstTable + kTables;
  TensorIds inputs = {n.in(0), n.optional(1).value_or(kNoTensor)};
  for (size_t table = 0; table < kTables; ++table) {
    const size_t scale = kMask + 1 + table;
    const bool is_given = n.has(kFirstTable + table) && n.b.ok();
    inputs.push_back(
        is_given ? dequantize(n.WithInputs({n.in(kFirstTable + table), n.in(scale), n.in(scale + kTables)})).front()
                 : kNoTensor);
  }
  inputs.push_back(n.optional(kMask).value_or(kNoTensor));
  for (const size_t output : {0, 1}) n.SetResultType({}, output);
  return n.b.ok() ? embed(n.WithInputs(inputs)) : TensorIds();
}

// The operator with its first input and its result as [N,...,C].
TensorId WithChannelsLast(Call n, const OnnxConverter& convert) {
  const TensorId x = MoveAxis(n.b, n.in(0), -1, 1);
  return n.b.ok() ? MoveAxis(n.b, convert(n.WithInputs({x})).front(), 1, -1) : kNoTensor;
}

}  // namespace

void AddOnnxFused(OnnxConverters& c) {
  OnnxConverters activations;
  for (const char* name : {"Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Elu", "Selu",
                           "Softplus", "Softsign", "ThresholdedRelu"})
    activations[name] = c.at(name);
  c.Add("com.microsoft.FusedConv", [activations](Call n) { return FusedConv(n, activations); });
  c.Add("com.microsoft.FusedGemm",
        [activations, gemm = c.at("Gemm")](Call n) { return FusedGemm(n, gemm, activations); });
  c.Add("com.microsoft.FusedMatMul", FusedMatMul);
  c["com.microsoft.TransposeMatMul"] = c["com.microsoft.FusedMatMul"];
  c["com.microsoft.QEmbedLayerNormalization"] = [dequantize = c.at("DequantizeLinear"),
                                                 embed = c.at("com.microsoft.EmbedLayerNormalization")](Call n) {
    return QuantizedEmbedding(n, dequantize, embed);
  };
  c.Add("com.microsoft.NhwcMaxPool", [pool = c.at("MaxPool")](Call n) { return WithChannelsLast(n, pool); });
}

}  // namespace hone
