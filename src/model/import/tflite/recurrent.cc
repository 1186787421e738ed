// TFLite's sequence LSTMs. The products with the input are one dense layer over all steps, and the rest is a loop.
//
// The full-integer form has integer products, and rounds its cell and its output where the runtime does. Its gates are
// formulas on float32, which are as deterministic as the runtime's fixed point and a little more exact.
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/loops.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/tflite/node.h"

namespace hone {
namespace {

using Call = const TfliteNode&;

enum Gate : uint8_t { kInput, kForget, kCandidate, kOutput };

// The numbers of one direction's inputs. Weights, biases and norms have one for each gate.
struct Slots {
  size_t weights;
  size_t hidden;
  std::optional<size_t> norms;

  size_t recurrent() const { return weights + 4; }
  size_t peephole(Gate gate) const { return weights + 8 + std::min<size_t>(gate, 2); }
  size_t bias(Gate gate) const { return weights + 11 + gate; }
  size_t projection() const { return weights + 15; }
  size_t cell() const { return hidden + 1; }
};

// A state as the file stores it.
struct Stored {
  TensorId tensor;
  std::optional<Quantization> quantization;

  static Stored Behind(GraphBuilder& b, TensorId real) {
    const auto source = b.MadeBy<op::Dequantize>(real);
    return source ? Stored{source->inputs[0], source->op.quantization} : Stored{real};
  }
  TensorId Read(GraphBuilder& b, TensorId stored) const {
    return quantization ? b.Dequantize(stored, *quantization) : stored;
  }
  TensorId Store(GraphBuilder& b, TensorId real) const {
    return quantization ? b.Quantize(real, *quantization, b.dtype(tensor)) : real;
  }
};

class Lstm {
 public:
  Lstm(Call n, TfliteOptions& options, const Slots& slots)
      : n_(n),
        b_(n.b),
        slots_(slots),
        activation_(options.Int("activation")),
        cell_clip_(options.Float("cell_clip")),
        projection_clip_(options.Float("projection_clip")),
        hidden_(Stored::Behind(b_, n.in(slots.hidden))),
        cell_(Stored::Behind(b_, n.in(slots.cell()))),
        first_gate_(n.has(slots.weights + kInput) ? kInput : kForget) {}  // Without one, it is 1 less the forget gate.

  // x is [steps, batch, inputs]. Gives the hidden state of each step, as it is stored.
  TensorId Run(TensorId x, bool reverse) {
    constexpr size_t kUsualIntermediates = 5;
    if (is_integer() && n_.details.intermediates.size() != kUsualIntermediates)
      return b_.Fail(
          Unsupported("of the full-integer forms, only the one with a 16-bit cell and 5 intermediates is supported"));
    TensorIds weights;
    TensorIds recurrent;
    TensorIds biases;
    for (size_t gate = first_gate_; gate <= kOutput; ++gate) {
      weights.push_back(n_.in(slots_.weights + gate));
      recurrent.push_back(n_.in(slots_.recurrent() + gate));
      biases.push_back(normalizes() ? kNoTensor
                                    : BiasOf(slots_.bias(static_cast<Gate>(gate)), n_.in(0), weights.back()));
    }
    recurrent_ = StackWeights(b_, recurrent);
    if (!HasRank(b_, x, 3) || !HasRank(b_, recurrent_, 2)) return kNoTensor;
    size_ = b_.Fixed(b_.shape(recurrent[0])[0]);
    const Size batch = b_.shape(x)[1];
    const TensorId from_input =
        Dense(b_, x, StackWeights(b_, weights), normalizes() ? std::nullopt : std::optional(Concat(b_, biases, 0)));
    const TensorIds first = {b_.Reshape(hidden_.tensor, {batch, b_.shape(recurrent_)[1]}),
                             b_.Reshape(cell_.tensor, {batch, size_})};
    const Turn last = Recur(b_, {from_input}, first, reverse,
                            [&](const TensorIds& slices, const TensorIds& state) { return Step(slices[0], state); });
    n_.details.updates[slots_.hidden] = b_.Reshape(last.carried[0], b_.shape(hidden_.tensor));
    n_.details.updates[slots_.cell()] = b_.Reshape(last.carried[1], b_.shape(cell_.tensor));
    return last.results[0];
  }

 private:
  bool is_integer() const { return hidden_.quantization.has_value(); }
  bool normalizes() const { return slots_.norms && n_.has(*slots_.norms + kForget); }

  // As float32. An integer bias of a product is in the units of that product, whatever its own scale says.
  TensorId BiasOf(size_t index, TensorId x, TensorId weights) const {
    const TfliteNode raw(b_, {Stored::Behind(b_, n_.in(index)).tensor}, n_.details);
    const TensorId bias = raw.Bias(0, x, weights).value_or(kNoTensor);
    return b_.IsKnown(bias) ? b_.Constant(b_.Value(bias).value_or(Array())) : bias;
  }

  TensorId Activated(TensorId x) const {
    constexpr int64_t kTanh = 4;
    static constexpr std::array<op::Clamp, kTanh> kClamps = {{{}, {.min = 0}, {-1, 1}, {0, 6}}};
    if (activation_ == kTanh || is_integer()) return b_.Map(x, Tanh);
    if (activation_ < 0 || activation_ > kTanh)
      return b_.Fail(Unsupported("activation ", activation_, " is not supported"));
    return b_.Clamp(x, kClamps[activation_]);
  }

  TensorId Clipped(TensorId x, float bound) const { return bound > 0 ? b_.Clamp(x, {-bound, bound}) : x; }

  // What a gate's function is applied to.
  TensorId SumOf(Gate gate, TensorId sums, TensorId memory) const {
    const int64_t place = gate - first_gate_;
    TensorId sum = SliceAxis(b_, sums, -1, place * size_, (place + 1) * size_);
    if (gate != kCandidate && n_.has(slots_.peephole(gate)))
      sum = b_.Binary(Opcode::kAdd, sum, b_.Binary(Opcode::kMul, n_.in(slots_.peephole(gate)), memory));
    if (!normalizes()) return sum;
    constexpr float kEpsilon = 1e-8F;
    const TensorId scaled =
        b_.Binary(Opcode::kMul, Standardize(b_, sum, {-1}, kEpsilon).value, n_.in(slots_.norms.value_or(0) + gate));
    return b_.Binary(Opcode::kAdd, scaled, n_.in(slots_.bias(gate)));
  }

  Turn Step(TensorId from_input, const TensorIds& state) const {
    const TensorId sums =
        b_.Binary(Opcode::kAdd, from_input, Dense(b_, hidden_.Read(b_, state[0]), recurrent_, std::nullopt));
    const auto opening = [&](Gate gate, TensorId memory) { return b_.Map(SumOf(gate, sums, memory), Logistic); };
    const TensorId before = cell_.Read(b_, state[1]);
    const TensorId forget = opening(kForget, before);
    const TensorId input =
        first_gate_ == kInput ? opening(kInput, before) : b_.Map(forget, [](Expr f) { return 1 - f; });
    const TensorId blended = b_.MapAll({forget, before, input, Activated(SumOf(kCandidate, sums, before))},
                                       [](const std::vector<Expr>& in) { return in[0] * in[1] + in[2] * in[3]; });
    const TensorId cell = cell_.Store(b_, Clipped(blended, cell_clip_));
    const TensorId memory = cell_.Read(b_, cell);
    const TensorId hidden = Projected(b_.Binary(Opcode::kMul, opening(kOutput, memory), Activated(memory)));
    return {{hidden}, {hidden, cell}};
  }

  // In the full-integer form, the last intermediate says how `output` is rounded.
  TensorId Projected(TensorId output) const {
    const Stored rounded = {hidden_.tensor, is_integer() && n_.details.intermediates.back()
                                                ? n_.details.intermediates.back()
                                                : hidden_.quantization};
    if (!n_.has(slots_.projection())) return rounded.Store(b_, output);
    const TensorId x = rounded.Read(b_, rounded.Store(b_, output));
    const TensorId weights = n_.in(slots_.projection());
    const size_t bias = slots_.projection() + 1;
    const TensorId projected =
        Dense(b_, x, weights, n_.has(bias) ? std::optional(BiasOf(bias, x, weights)) : std::nullopt);
    return hidden_.Store(b_, Clipped(projected, projection_clip_));
  }

  Call n_;
  GraphBuilder& b_;
  Slots slots_;
  int64_t activation_;
  float cell_clip_;
  float projection_clip_;
  Stored hidden_;
  Stored cell_;
  Gate first_gate_;
  TensorId recurrent_ = kNoTensor;
  int64_t size_ = 0;
};

// Between [batch, steps, ...] and [steps, batch, ...], unless the file has the latter.
TensorId SwapUnless(GraphBuilder& b, bool time_major, TensorId x) { return time_major ? x : MoveAxis(b, x, 0, 1); }

TensorIds Unidirectional(Call n) {
  TfliteOptions& options = n.options<tfl::SequenceLstm>();
  options.Ignore({"asymmetric_inputs"});  // The runtime may round float32 activations, and hone does not.
  const bool time_major = options.Flag("time_major");
  Lstm lstm(n, options, {.weights = 1, .hidden = 18, .norms = 20});
  return {SwapUnless(n.b, time_major, lstm.Run(SwapUnless(n.b, time_major, n.in(0)), /*reverse=*/false))};
}

TensorIds Bidirectional(Call n) {
  TfliteOptions& options = n.options<tfl::BidirectionalLstm>();
  options.Ignore({"asymmetric_inputs"});
  const bool time_major = options.Flag("time_major", true);
  const TensorId x = SwapUnless(n.b, time_major, n.in(0));
  const TensorIds results = {
      SwapUnless(n.b, time_major, Lstm(n, options, {.weights = 1, .hidden = 35}).Run(x, /*reverse=*/false)),
      SwapUnless(n.b, time_major, Lstm(n, options, {.weights = 18, .hidden = 37}).Run(x, /*reverse=*/true))};
  return options.Flag("merge_outputs") ? TensorIds{Concat(n.b, results, -1)} : results;
}

}  // namespace

void AddTfliteRecurrent(TfliteConverters& c) {
  c["UNIDIRECTIONAL_SEQUENCE_LSTM"] = Unidirectional;
  c["BIDIRECTIONAL_SEQUENCE_LSTM"] = Bidirectional;
}

}  // namespace hone
