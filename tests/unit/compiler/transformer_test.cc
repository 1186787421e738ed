// Random pieces of transformers, which must fuse as expected and give the reference's answer.
#include "src/kernels/families/space.h"
#include "src/kernels/task/extract.h"
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/resampling.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/passes/passes.h"
#include "src/model/reference/reference.h"
#include "tests/support/kernels.h"
#include "tests/support/status_matchers.h"

namespace hone {
namespace {

class TransformerMaker {
 public:
  explicit TransformerMaker(uint64_t seed) : random_(seed) { b_.graph().origins.resize(1); }

  const std::vector<Array>& inputs() const { return inputs_; }

  Graph Attention(bool quantized) {
    const int64_t batch = random_.Int(1, 2);
    const int64_t heads = random_.Int(1, 3);
    const int64_t size = random_.Pick<int64_t>({3, 16, 40});
    const int64_t queries = random_.Pick<int64_t>({1, 7, 35});
    const int64_t keys = random_.Pick<int64_t>({16, 23, 77});
    const auto rounded = [&](TensorId x, float scale) { return quantized ? Requantized(x, scale) : x; };
    const auto split = [&](TensorId x, const Shape& order) {
      return b_.Transpose(b_.Reshape(x, {batch, b_.shape(x)[1], heads, size}), order);
    };
    const TensorId query =
        split(rounded(Input({DType::kFloat32, {batch, queries, heads * size}}), 0.03F), {0, 2, 1, 3});
    // Keys and values come from one projection.
    const TensorId both = rounded(Input({DType::kFloat32, {batch, keys, 2 * heads * size}}), 0.03F);
    const TensorId key = split(SliceAxis(b_, both, 2, 0, heads * size), {0, 2, 3, 1});
    const TensorId value = split(SliceAxis(b_, both, 2, heads * size, 2 * heads * size), {0, 2, 1, 3});

    TensorId scores = b_.Map(rounded(MatMul(b_, query, key), 0.7F), [](Expr x) { return x * 0.05; });
    if (random_.OneIn(2))
      scores =
          b_.Binary(Opcode::kAdd, scores, Input({DType::kFloat32, {heads, random_.Pick<int64_t>({1, queries}), keys}}));
    // A mask with one column empties whole rows, which then take the guard that PyTorch exports.
    const TensorId mask = Input({DType::kFloat32, {batch, 1, queries, random_.Pick<int64_t>({1, keys})}});
    scores = b_.Map(scores, mask, [](Expr x, Expr m) { return Select(m < 0, x.Constant(-INFINITY), x); });
    const TensorId shares =
        b_.Map(Softmax(b_, scores, {-1}, false), [](Expr x) { return Select(Equal(x, x), x, x.Constant(0)); });
    const TensorId mixed = b_.Transpose(MatMul(b_, rounded(shares, 0.005F), value), {0, 2, 1, 3});
    return Finish({b_.Reshape(rounded(mixed, 0.03F), {batch, queries, heads * size})});
  }

  // A sum, a layer norm and its range, of which all three are outputs.
  Graph Norm() {
    const Shape shape = {random_.Int(1, 3), random_.Pick<int64_t>({1, 5, 8}), random_.Pick<int64_t>({16, 33, 200})};
    const TensorId sum =
        b_.Binary(Opcode::kAdd, Input({DType::kFloat32, shape}), Input({DType::kFloat32, {shape[1], shape[2]}}));
    const TensorId scaled =
        b_.Binary(Opcode::kMul, Standardize(b_, sum, {-1}, 1e-5F).value, Input({DType::kFloat32, {shape[2]}}));
    return Finish({sum, scaled, Reduce(b_, op::Reduce::kMin, scaled, {-1}),
                   Reduce(b_, op::Reduce::kSum, b_.Quantize(scaled, {{0.1F}, {3}}, DType::kInt8), {-1})});
  }

  Graph DenseWithTail() {
    const int64_t rows = random_.Pick<int64_t>({1, 9, 50});
    const int64_t depth = random_.Pick<int64_t>({5, 64, 100});
    const int64_t outputs = random_.Pick<int64_t>({1, 8, 24, 70});
    op::IntegerConv integer = {.weight_zero_points = Shape(outputs)};
    const bool requantizes = random_.OneIn(2);
    if (requantizes) {
      integer.multipliers.assign(outputs, 1e-3F);
      integer.output = {DType::kInt8, -5, -100, 90};
    }
    const op::Conv dense = {.dense = true, .integer = integer};
    const TensorId sums = Conv(b_, dense, Input({DType::kUInt8, {rows, depth}}),
                               b_.Constant(random_.Values({DType::kInt8, {outputs, 1, 1, depth}})), std::nullopt);
    const TensorIds operands = {Input({DType::kFloat32, {1, rows, outputs}}), sums, Input({DType::kFloat32, {}}),
                                Input({DType::kInt8, {outputs}})};
    const TensorId result = b_.MapAll(operands, [&](const std::vector<Expr>& in) {
      return Gelu(Cast(in[1], DType::kFloat32) * in[2] * (requantizes ? 1e-2 : 1e-5) +
                      Cast(in[3], DType::kFloat32) * 0.01,
                  false) +
             in[0];
    });
    return Finish({random_.OneIn(2) ? b_.Quantize(result, {{0.1F}, {100}}, DType::kUInt8) : result});
  }

  // With a value for each image or pixel, one for each channel, and a whole tensor.
  Graph ConvolutionWithTail() {
    const Shape image = {random_.Int(1, 3), random_.Int(3, 9), random_.Int(3, 9), random_.Pick<int64_t>({3, 16, 40})};
    const bool depthwise = random_.OneIn(2);
    const int64_t outputs = depthwise ? image[3] : random_.Pick<int64_t>({2, 16, 35});
    const SizedWindowAxis axis = {.kernel = 3, .stride = random_.Int(1, 2), .pad_before = 1, .pad_after = 1};
    const op::Conv conv = {.window = {axis, axis},
                           .groups = depthwise ? outputs : 1,
                           .integer = op::IntegerConv{.weight_zero_points = Shape(outputs)}};
    const Array weights = random_.Values({DType::kInt8, {outputs, 3, 3, image[3] / conv.groups}});
    const TensorId sums = Conv(b_, conv, Input({DType::kUInt8, image}), b_.Constant(weights), std::nullopt);
    const Shape shape = b_.shape(sums).known_values();
    const Shape pixels = random_.Pick<Shape>({{shape[0], 1, 1, 1}, {shape[0], shape[1], shape[2], 1}});
    const TensorIds operands = {sums, Input({DType::kFloat32, pixels}), Input({DType::kFloat32, {outputs}}),
                                Input({DType::kFloat32, shape})};
    return Finish({b_.MapAll(operands, [](const std::vector<Expr>& in) {
      return Max(Cast(in[0], DType::kFloat32) * in[1] + in[2], 0) + in[3];
    })});
  }

  // A detector's block: halves of the channels, a layer on one, and all of them side by side with a larger image's.
  Graph SplitAndJoined() {
    const int64_t half = random_.Pick<int64_t>({4, 16, 24});
    const Shape shape = {random_.Int(1, 2), 2 * random_.Int(1, 3), 4, 2 * half};
    const Quantization q = {{0.05F}, {100}};
    const auto rounded = [&](TensorId x) { return b_.Dequantize(b_.Quantize(x, q, DType::kUInt8), q); };
    const auto layer = [&](TensorId x, int64_t outputs) {
      const TensorId weights =
          b_.Constant(random_.Values({DType::kInt8, {outputs, 1, 1, b_.shape(x)[3].known_value()}}));
      return rounded(Conv(b_, {}, x, b_.Dequantize(weights, {{0.002F}, {0}}), std::nullopt));
    };
    const TensorIds halves = Split(b_, layer(rounded(Input({DType::kFloat32, shape})), 2 * half), 3, {half, half});
    const TensorId first = rounded(halves[0]);
    const TensorId second = rounded(halves[1]);
    const TensorId gated = rounded(b_.Binary(Opcode::kMul, second, rounded(b_.Map(first, Logistic))));
    const SizedWindowAxis axis = {.kernel = 3, .pad_before = 1, .pad_after = 1};
    const TensorId pooled = rounded(Pool(b_, op::Pool::kMax, {axis, axis}, layer(second, half)));
    const TensorId enlarged = ResizeNearest(b_, rounded(Input({DType::kFloat32, {shape[0], shape[1] / 2, 4, half}})),
                                            {1, shape[1], b_.Scalar(DType::kFloat32, 2),
                                             [](Expr index, Expr, Expr, Expr scale) { return Floor(index / scale); }});
    const TensorId joined = Concat(b_, {first, gated, pooled, rounded(b_.Map(second, Tanh)), rounded(enlarged)}, 3);
    return Finish({layer(rounded(joined), 8)});
  }

 private:
  TensorId Input(const TensorType& type) {
    inputs_.push_back(random_.Values(type));
    return b_.graph().inputs.emplace_back(Port{"", b_.Input(type)}).tensor;
  }

  TensorId Requantized(TensorId x, float scale) {
    const DType stored = random_.Pick({DType::kUInt8, DType::kInt8});
    const Quantization q = {{scale}, {Lowest(stored) + random_.Pick<int64_t>({0, 100, 128})}};
    return b_.Dequantize(b_.Quantize(x, q, stored), q);
  }

  Graph Finish(const TensorIds& outputs) {
    EXPECT_EQ(b_.status(), absl::OkStatus());
    for (const TensorId output : outputs) b_.graph().outputs.push_back({"", output});
    return b_.Finish();
  }

  Random random_;
  GraphBuilder b_;
  std::vector<Array> inputs_;
};

class TransformerTest : public EachCpuTest {
 protected:
  // With random schedules. No node of a kind in `gone` may be left, and a `tolerance` of 0 asks for equal bytes.
  void Check(const std::function<Graph(TransformerMaker&)>& make, const std::vector<std::string>& gone,
             float tolerance) {
    for (int round = 0; round < Rounds(HostRuns(target_) ? 12 : 4); ++round) {
      const uint64_t seed = SeedFor(round);
      const int threads = 1 + round % 2;
      TransformerMaker maker(seed);
      const Graph graph = make(maker);
      const Graph optimized = Must(Optimize(graph, target_.activations()));
      SCOPED_TRACE(absl::StrCat("seed ", seed, "\n", ToString(optimized)));
      for (const Node& node : optimized.nodes) ASSERT_THAT(gone, testing::Not(testing::Contains(Name(node.op))));

      Random random(seed);
      std::vector<BestRecord> schedules;
      for (const TaskUses& uses : ExtractTasks(optimized)) {
        if (const std::optional<Schedule> schedule = Space(uses.task, *target_.isa).Random(random.engine()))
          schedules.push_back({{uses.key, target_.name, threads}, target_.name, *schedule});
      }
      const std::vector<Array> expected =
          Must(Interpret(Must(Canonicalize(graph, target_.activations())), maker.inputs()));
      const std::vector<Array> got = Must(BuildAndRun(graph, maker.inputs(), ScheduleBook(schedules), threads));
      for (size_t i = 0; i < expected.size(); ++i) {
        if (tolerance == 0) {
          ASSERT_TRUE(got[i].bytes() == expected[i].bytes()) << "output " << i;
        } else {
          ASSERT_THAT(got[i].Floats(), testing::Pointwise(testing::FloatNear(tolerance), expected[i].Floats()));
        }
      }
    }
  }
};
INSTANTIATE_TEST_SUITE_P(Cpus, TransformerTest, kCpuOfEachIsa, CpuTestName);

TEST_P(TransformerTest, FloatAttentionIsOneTask) {
  Check([](TransformerMaker& maker) { return maker.Attention(false); },
        {"matmul", "reduce", "rows", "transpose", "slice"}, 2e-5F);
}

TEST_P(TransformerTest, QuantizedAttentionIsOneTaskAndChangesNoByte) {
  Check([](TransformerMaker& maker) { return maker.Attention(true); }, {"matmul", "reduce", "rows", "transpose"}, 0);
}

TEST_P(TransformerTest, RowsRunInOnePassAndChangeNoByte) {
  Check([](TransformerMaker& maker) { return maker.Norm(); }, {"reduce"}, 0);
}

TEST_P(TransformerTest, TailsOfConvolutionsChangeNoByte) {
  Check([](TransformerMaker& maker) { return maker.ConvolutionWithTail(); }, {"map"}, 0);
}

TEST_P(TransformerTest, SlicesAndPartsThatLieInStridesChangeNoByte) {
  Check([](TransformerMaker& maker) { return maker.SplitAndJoined(); }, {}, 0);
}

TEST_P(TransformerTest, TailsChangeNoByte) {
  Check([](TransformerMaker& maker) { return maker.DenseWithTail(); }, {"map"}, 0);
}

}  // namespace
}  // namespace hone
