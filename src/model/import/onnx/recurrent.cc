// ONNX's LSTM, GRU and RNN, and onnxruntime's DynamicQuantizeLSTM. The products with the input are one dense layer
// over all steps, and the rest is a loop.
#include "absl/strings/ascii.h"
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/loops.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/onnx/node.h"

namespace hone {
namespace {

using Call = const OnnxNode&;
using Activation = std::function<Expr(Expr)>;

enum Input : uint8_t { kX, kW, kR, kBias, kLengths, kFirstHidden, kFirstCell, kPeepholes };

// Each activation that has parameters takes the next of each list.
class ActivationReader {
 public:
  explicit ActivationReader(Call n) : n_(n), alphas_(List("activation_alpha")), betas_(List("activation_beta")) {}

  Activation Read(const std::string& written) {
    const std::string name = absl::AsciiStrToLower(written);
    if (name == "sigmoid") return Logistic;
    if (name == "tanh") return Tanh;
    if (name == "softplus") return Softplus;
    if (name == "relu") return [](Expr x) { return Max(0, x); };
    if (name == "softsign") return [](Expr x) { return x / (Abs(x) + 1); };
    if (name == "leakyrelu") return [a = Next(alphas_, 0.01F)](Expr x) { return LeakyRelu(x, x.Constant(a)); };
    if (name == "thresholdedrelu") return [a = Next(alphas_, 1)](Expr x) { return Select(a < x, x, x.Constant(0)); };
    if (name == "elu") return [a = Next(alphas_, 1)](Expr x) { return Elu(x, a); };
    if (name == "hardsigmoid")
      return [a = Next(alphas_, 0.2F), c = Next(betas_, 0.5F)](Expr x) { return ClampedKeepingNan(x * a + c, 0, 1); };
    if (name == "affine") return [a = Next(alphas_, 1), c = Next(betas_, 0)](Expr x) { return x * a + c; };
    if (name == "scaledtanh") return [a = Next(alphas_, 1), c = Next(betas_, 1)](Expr x) { return Tanh(x * c) * a; };
    n_.b.Fail(Unsupported("activation '", written, "' is not supported"));
    return Tanh;
  }

 private:
  std::vector<float> List(const char* name) const {
    return n_.Numbers(name).value_or(Array({DType::kFloat32, {0}})).Floats();
  }
  static float Next(std::vector<float>& list, float absent) {
    const float value = list.empty() ? absent : list.front();
    if (!list.empty()) list.erase(list.begin());
    return value;
  }

  Call n_;
  std::vector<float> alphas_;
  std::vector<float> betas_;
};

// What the step of one direction works with. Gates lie side by side along the last axis.
struct Cell {
  Call n;
  int64_t direction;
  int64_t size;
  TensorId weights;         // [gates * size, inputs]
  TensorId recurrent;       // [gates * size, size]
  TensorId recurrent_bias;  // [gates * size]
  std::vector<Activation> activations;
  float clip;

  TensorId Gates(TensorId all, int64_t first, int64_t count = 1, int64_t axis = -1) const {
    return SliceAxis(n.b, all, axis, first * size, (first + count) * size);
  }
  TensorId Product(TensorId hidden, int64_t first, int64_t count) const {
    return Dense(n.b, hidden, Gates(recurrent, first, count, 0), Gates(recurrent_bias, first, count));
  }
  Expr Activate(size_t which, Expr x) const {
    return activations[which](clip > 0 ? ClampedKeepingNan(x, -clip, clip) : x);
  }
};

TensorId OfDirection(GraphBuilder& b, TensorId both, int64_t direction, int64_t axis = 0) {
  return Squeeze(b, SliceAxis(b, both, axis, direction, direction + 1), {axis});
}

// Each step takes this turn's products with the input, and the state. It gives the next state, the hidden one first.

TensorIds RnnStep(const Cell& cell, TensorId from_input, const TensorIds& state) {
  return {
      cell.n.b.Map(from_input, cell.Product(state[0], 0, 1), [&](Expr x, Expr h) { return cell.Activate(0, x + h); })};
}

// The gates are update, reset and candidate.
TensorIds GruStep(const Cell& cell, TensorId from_input, const TensorIds& state) {
  GraphBuilder& b = cell.n.b;
  const bool resets_product = cell.n.Flag("linear_before_reset");
  const TensorId from_hidden = cell.Product(state[0], 0, resets_product ? 3 : 2);
  const TensorId gates = b.Map(cell.Gates(from_input, 0, 2), cell.Gates(from_hidden, 0, 2),
                               [&](Expr x, Expr h) { return cell.Activate(0, x + h); });
  const TensorId reset =
      b.Binary(Opcode::kMul, cell.Gates(gates, 1), resets_product ? cell.Gates(from_hidden, 2) : state[0]);
  const TensorId remembered = resets_product ? reset : cell.Product(reset, 2, 1);
  return {b.MapAll(
      {cell.Gates(gates, 0), cell.Gates(from_input, 2), remembered, state[0]},
      [&](const std::vector<Expr>& in) { return (1 - in[0]) * cell.Activate(1, in[1] + in[2]) + in[0] * in[3]; })};
}

// The gates are input, output, forget and candidate.
TensorIds LstmStep(const Cell& cell, TensorId from_input, const TensorIds& state) {
  Call n = cell.n;
  GraphBuilder& b = n.b;
  const TensorId sums = b.Binary(Opcode::kAdd, from_input, cell.Product(state[0], 0, 4));
  const auto gate = [&](int64_t which, TensorId memory) {
    TensorId sum = cell.Gates(sums, which);
    if (n.has(kPeepholes)) {
      const TensorId weights = cell.Gates(OfDirection(b, n.in(kPeepholes), cell.direction), which);
      sum = b.Binary(Opcode::kAdd, sum, b.Binary(Opcode::kMul, weights, memory));
    }
    return b.Map(sum, [&](Expr x) { return cell.Activate(0, x); });
  };
  const TensorId input = gate(0, state[1]);
  const TensorId forget = n.Flag("input_forget") ? b.Map(input, [](Expr i) { return 1 - i; }) : gate(2, state[1]);
  const TensorId memory = b.MapAll({forget, state[1], input, cell.Gates(sums, 3)}, [&](const std::vector<Expr>& in) {
    return in[0] * in[1] + in[2] * cell.Activate(1, in[3]);
  });
  return {b.Map(gate(1, memory), memory, [&](Expr output, Expr c) { return output * cell.activations[2](c); }), memory};
}

struct Kind {
  int64_t gates;
  size_t states;
  std::vector<std::string> activations;
  TensorIds (*step)(const Cell&, TensorId, const TensorIds&);
};

// x is [steps, batch, inputs]. Beyond a sequence's length, its state stands still and its output is 0.
Turn RunDirection(const Kind& kind, const Cell& cell, TensorId x, TensorId input_bias, bool reverse,
                  int64_t batch_axis) {
  Call n = cell.n;
  GraphBuilder& b = n.b;
  const SizeList shape = b.shape(x);
  TensorIds sequences = {Dense(b, x, cell.weights, input_bias)};
  if (n.has(kLengths)) {
    const TensorId lengths = b.Reshape(b.Convert(n.in(kLengths), DType::kInt64), {shape[1], 1});
    sequences.push_back(
        b.Map(Positions(b, shape[0], 2), lengths, [](Expr step, Expr length) { return step < length; }));
  }
  const TensorId zeros = BroadcastTo(b, b.Scalar(DType::kFloat32, 0), {shape[1], cell.size});
  TensorIds first;
  for (size_t i = kFirstHidden; i < kFirstHidden + kind.states; ++i)
    first.push_back(n.has(i) ? OfDirection(b, n.in(i), cell.direction, 1 - batch_axis) : zeros);
  const auto choose = [&](TensorId condition, TensorId a, TensorId otherwise) {
    return b.MapAll({condition, a, otherwise}, [](const std::vector<Expr>& in) { return Select(in[0], in[1], in[2]); });
  };
  Turn last = Recur(b, sequences, first, reverse, [&](const TensorIds& slices, const TensorIds& state) {
    TensorIds next = kind.step(cell, slices[0], state);
    if (slices.size() == 1) return Turn{{next[0]}, next};
    const TensorId result = choose(slices[1], next[0], zeros);
    for (size_t i = 0; i < next.size(); ++i) next[i] = choose(slices[1], next[i], state[i]);
    return Turn{{result}, next};
  });
  for (size_t i = 0; i < kind.states && n.has(kLengths); ++i)  // As in onnxruntime, no step at all gives zeros.
    last.carried[i] = choose(OfDirection(b, sequences[1], 0), last.carried[i], zeros);
  return last;
}

TensorIds Recurrent(Call n, const Kind& kind) {
  GraphBuilder& b = n.b;
  n.Ignore({"output_sequence"});  // It only says that the first output is wanted.
  const std::string direction = n.Choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = direction == "bidirectional" ? 2 : 1;
  const int64_t batch_axis = n.Flag("layout") ? 0 : 1;
  if (!HasRank(b, n.in(kX), 3) || !ResolveAxis(b, 1, b.rank(n.in(kR)))) return {};
  const int64_t size = b.Fixed(b.shape(n.in(kR)).back());
  const int64_t width = kind.gates * size;
  if (n.Int("hidden_size", size) != size) b.Fail(Invalid("its hidden_size does not match its weights"));
  const TensorId weights =
      b.Reshape(n.in(kW), {directions * width, FloorDivide(b.type(n.in(kW)).elements(), directions * width)});
  const TensorId recurrent = b.Reshape(n.in(kR), {directions * width, size});
  std::vector<std::string> names = n.Texts("activations");
  for (int64_t i = names.empty() ? 0 : directions; i < directions; ++i)
    names.insert(names.end(), kind.activations.begin(), kind.activations.end());
  if (names.size() < directions * kind.activations.size()) b.Fail(Invalid("it has too few activations"));
  if (!b.ok()) return {};

  const TensorId x = MoveAxis(b, n.in(kX), batch_axis, 1);
  ActivationReader reader(n);
  std::vector<TensorIds> outputs(1 + kind.states);
  for (int64_t d = 0; d < directions && b.ok(); ++d) {
    const auto rows = [&](TensorId all) { return SliceAxis(b, all, 0, d * width, (d + 1) * width); };
    const TensorId biases =
        n.has(kBias) ? OfDirection(b, n.in(kBias), d) : b.Constant(Array({DType::kFloat32, {2 * width}}));
    Cell cell = {
        n, d, size, rows(weights), rows(recurrent), SliceAxis(b, biases, 0, width, INT64_MAX), {}, n.Float("clip", 0)};
    for (size_t i = 0; i < kind.activations.size(); ++i)
      cell.activations.push_back(reader.Read(names[d * kind.activations.size() + i]));
    const Turn last =
        RunDirection(kind, cell, x, SliceAxis(b, biases, 0, 0, width), d == 1 || direction == "reverse", batch_axis);
    outputs[0].push_back(Unsqueeze(b, last.results[0], {1}));
    for (size_t i = 0; i < kind.states; ++i) outputs[1 + i].push_back(Unsqueeze(b, last.carried[i], {1 - batch_axis}));
  }
  TensorIds results = {MoveAxis(b, Concat(b, outputs[0], 1), 2, 2 * batch_axis)};
  for (size_t i = 1; i < outputs.size(); ++i) results.push_back(Concat(b, outputs[i], 1 - batch_axis));
  return results;
}

TensorIds Lstm(Call n) { return Recurrent(n, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, LstmStep}); }

// The weights at input `index` are [directions, inputs, gates], with scales for each direction or for each gate too.
// Gives them as [directions * gates, inputs], where those scales lie along one axis.
TensorId DequantizedWeights(Call n, size_t index, size_t scales_index) {
  GraphBuilder& b = n.b;
  if (!HasRank(b, n.in(index), 3)) return kNoTensor;
  const SizeList shape = b.shape(n.in(index));
  const auto each_gate = [&](size_t i) {
    return b.Value(BroadcastTo(b, ReshapeInferring(b, b.Constant(n.Known(i)), {shape[0], -1}), {shape[0], shape[2]}));
  };
  const std::optional<Array> scales = each_gate(scales_index);
  const std::optional<Array> zero_points = each_gate(scales_index + 1);
  const TensorId rows = b.Reshape(SwapLastAxes(b, n.in(index)), {shape[0] * shape[2], shape[1]});
  if (!scales || !zero_points) return b.Fail(Unsupported("it has too many gates"));
  const absl::StatusOr<Quantization> q = MakeQuantization(scales->Floats(), zero_points->Ints(), 0, b.type(rows));
  return q.ok() ? b.Dequantize(rows, *q) : b.Fail(q.status());
}

// onnxruntime also rounds the activations, which hone leaves in float32.
TensorIds DynamicQuantizeLstm(Call n) {
  TensorIds inputs;
  for (size_t i = kX; i <= kPeepholes; ++i) inputs.push_back(n.optional(i).value_or(kNoTensor));
  inputs[kW] = DequantizedWeights(n, kW, 8);
  inputs[kR] = DequantizedWeights(n, kR, 10);
  return n.b.ok() ? Lstm(n.WithInputs(inputs)) : TensorIds();
}

}  // namespace

void AddOnnxRecurrent(OnnxConverters& c) {
  c["LSTM"] = Lstm;
  c["GRU"] = [](Call n) { return Recurrent(n, {3, 1, {"Sigmoid", "Tanh"}, GruStep}); };
  c["RNN"] = [](Call n) { return Recurrent(n, {1, 1, {"Tanh"}, RnnStep}); };
  c["com.microsoft.DynamicQuantizeLSTM"] = DynamicQuantizeLstm;
}

}  // namespace hone
