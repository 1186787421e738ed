// Random graphs with open axes. One library must give, at each size, the reference's bytes for the graph
// that a fixed import of that size gives.
#include "src/kernels/families/families.h"
#include "src/kernels/families/space.h"
#include "src/kernels/task/extract.h"
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/loops.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/passes/passes.h"
#include "src/model/reference/reference.h"
#include "src/model/structure/structure.h"
#include "tests/support/kernels.h"
#include "tests/support/status_matchers.h"

namespace hone {
namespace {

constexpr DType kReal = DType::kFloat32;

// What it draws does not depend on the sizes.
class Maker {
 public:
  Maker(uint64_t seed, const SizeList& sizes) : random_(seed), batch_(sizes[0]), length_(sizes[1]) {
    if (!sizes.known()) b_.graph().sizes.axes = sizes;
    NextNode();
  }

  // Its layers work on [batch, length, channels].
  Graph OfTokens() {
    TensorIds tokens = {Rounded(Input({kReal, {batch_, length_, random_.Pick<int64_t>({5, 16, 48})}}))};
    for (int layer = 0; layer < 4; ++layer) {
      NextNode();
      tokens.push_back(Rounded(OnTokens(tokens[random_.OneIn(4) ? random_.Int(0, layer) : layer])));
    }
    NextNode();
    return Finish({tokens.back(), Ending(tokens[random_.Int(0, 4)]), Ending(tokens.back())});
  }

  // The length is the images' height, their width, both or neither.
  Graph OfImages() {
    const auto side = [&] { return random_.OneIn(2) ? length_ : Size(random_.Int(4, 9)); };
    TensorId x = Rounded(b_.Transpose(Input({kReal, {batch_, 3, side(), side()}}), {0, 2, 3, 1}));
    for (int layer = 0; layer < 5; ++layer) {
      NextNode();
      x = Rounded(OnImages(x));
    }
    const TensorId features = Rounded(Reduce(b_, op::Reduce::kMean, x, {1, 2}, /*keep_axes=*/false));
    const TensorId scores = Rounded(Dense(b_, features, Weights({10, Channels(x)}), std::nullopt));
    return Finish(
        {b_.Transpose(x, {0, 3, 1, 2}), b_.AddWithOutputs(op::TopK{3}, {scores}, 2)[1], Input({kReal, {length_}})});
  }

  Graph OfFloatAttention() { return Finish({Attention(Input({kReal, {batch_, length_, 48}}), /*quantized=*/false)}); }

 private:
  void NextNode() {
    b_.set_origin(static_cast<int>(b_.graph().origins.size()));
    b_.graph().origins.push_back({absl::StrCat(b_.origin())});
  }
  TensorId Input(const TensorType& type) {
    Port port = {.tensor = b_.Input(type)};
    for (const Size& size : type.shape) port.open_axes.push_back(size.last_symbol());
    return b_.graph().inputs.emplace_back(port).tensor;
  }
  TensorId Constant(const TensorType& type) { return b_.Constant(random_.Values(type)); }
  int64_t Channels(TensorId x) const { return b_.shape(x).back().known_value(); }

  TensorId Rounded(TensorId x, float scale = 0.04F) {
    const Quantization q = {{scale}, {random_.Pick<int64_t>({0, 120, 128})}};
    return b_.Dequantize(b_.Quantize(x, q, DType::kUInt8), q);
  }
  TensorId Weights(const Shape& shape) {
    return b_.Dequantize(Constant({DType::kInt8, shape}),
                         {{0.015F / std::sqrt(static_cast<float>(Product(shape, 1)))}, {0}});
  }

  TensorId Attention(TensorId x, bool quantized) {
    const int64_t heads = Channels(x) % 4 == 0 ? random_.Pick({1, 2, 4}) : 1;
    const auto rounded = [&](TensorId y, float scale) { return quantized ? Rounded(y, scale) : y; };
    const TensorId split = b_.Reshape(x, {batch_, length_, heads, Channels(x) / heads});
    const TensorId by_head = b_.Transpose(split, {0, 2, 1, 3});
    TensorId scores =
        b_.Map(rounded(MatMul(b_, by_head, b_.Transpose(split, {0, 2, 3, 1})), 0.7F), [](Expr s) { return s * 0.05; });
    const TensorId allowed =
        random_.OneIn(2)
            ? b_.Map(Positions(b_, length_, 1), Positions(b_, length_), [](Expr q, Expr k) { return Not(q < k); })
            : b_.Map(Input({DType::kInt8, {batch_, 1, 1, length_}}), [](Expr m) { return m < 60; });
    scores = b_.Map(scores, allowed, [](Expr s, Expr yes) { return Select(yes, s, s.Constant(-1e4)); });
    const TensorId mixed = MatMul(b_, rounded(Softmax(b_, scores, {-1}), 0.005F), by_head);
    return b_.Reshape(b_.Transpose(mixed, {0, 2, 1, 3}), b_.shape(x));
  }

  TensorId AlongTheLength(TensorId x) {
    const int64_t axis = random_.Int(1, 2);
    op::Conv conv = {.groups = random_.OneIn(3) ? Channels(x) : 1};
    SizedWindowAxis& window = conv.window[axis - 1] = {.kernel = random_.Int(1, 4), .dilation = random_.Int(1, 2)};
    window.pad_before = random_.Int(0, window.extent() - 1);
    window.pad_after = window.extent() - 1 - window.pad_before;
    const Shape filter = {conv.groups == 1 ? 24 : conv.groups, conv.window[0].kernel, conv.window[1].kernel,
                          Channels(x) / conv.groups};
    return Squeeze(b_, Rounded(Conv(b_, conv, Unsqueeze(b_, x, {3 - axis}), Weights(filter), std::nullopt)),
                   {3 - axis});
  }

  TensorId Recurrence(TensorId x) {
    const TensorId weights = Weights({Channels(x), Channels(x)});
    const TensorId zeros = BroadcastTo(b_, b_.Scalar(kReal, 0), {batch_, Channels(x)});
    const auto step = [&](const TensorIds& slices, const TensorIds& state) {
      const TensorId sum =
          b_.Binary(Opcode::kAdd, slices[0], Rounded(Dense(b_, Rounded(state[0]), weights, std::nullopt)));
      return Turn{{sum}, {b_.Map(sum, Tanh)}};
    };
    return MoveAxis(b_, Recur(b_, {MoveAxis(b_, x, 1, 0)}, {zeros}, random_.OneIn(2), step).results[0], 0, 1);
  }

  TensorId OnTokens(TensorId x) {
    const int64_t channels = Channels(x);
    const auto dense = [&](TensorId from, int64_t outputs) {
      return Dense(b_, from, Weights({outputs, Channels(from)}), std::nullopt);
    };
    switch (random_.Int(0, 11)) {
      case 0: return dense(x, random_.Pick<int64_t>({7, 32, 80}));
      case 1: return b_.Binary(Opcode::kAdd, x, Rounded(dense(x, channels)));
      case 2:
        return b_.Binary(Opcode::kMul, b_.Map(dense(x, channels), Tanh),
                         Reduce(b_, op::Reduce::kMax, x, {random_.Int(1, 2)}));
      case 3: return Attention(x, /*quantized=*/true);
      case 4: return Standardize(b_, x, {random_.Pick({1, 2, 2})}, 1e-5F).value;
      case 5: return b_.Binary(Opcode::kAdd, x, SliceAxis(b_, Constant({kReal, {200, channels}}), 0, 2, 2 + length_));
      case 6: return AlongTheLength(x);
      case 7: return Recurrence(x);
      case 8:
        return SliceAxis(b_, Concat(b_, {BroadcastTo(b_, Constant({kReal, {channels}}), {batch_, 1, channels}), x}, 1),
                         1, 0, -1);
      case 9: return Concat(b_, {Rounded(dense(x, 16)), Reverse(b_, x, 1)}, 2);
      case 10: return SwapLastAxes(b_, Softmax(b_, SwapLastAxes(b_, x), {-1}));
      default: return Gather(b_, x, b_.Map(Positions(b_, length_), [](Expr i) { return 0 - i; }), 1);
    }
  }

  TensorId Ending(TensorId x) {
    const int64_t axis = random_.Int(0, 2);
    const TensorId length = b_.SizeAs(kReal, length_);
    switch (random_.Int(0, 9)) {
      case 0: return Rounded(Reduce(b_, op::Reduce::kMean, x, {axis}));
      case 1: return Reduce(b_, op::Reduce::kSum, b_.Map(x, Abs), {axis, 2});
      case 2: return ArgExtreme(b_, {axis, random_.OneIn(2), random_.OneIn(2)}, x, false);
      case 3: return CumulativeSum(b_, x, axis, random_.OneIn(2), random_.OneIn(2));
      case 4: return Pad(b_, x, {0, 2, 0}, {1, 0, 3});
      case 5: return b_.Binary(Opcode::kDiv, SliceAxis(b_, x, 1, -1, INT64_MAX), length);
      case 6: return MatMul(b_, x, SwapLastAxes(b_, x));
      case 7: return MatMul(b_, SwapLastAxes(b_, x), x);
      case 8: return MatMul(b_, Input({kReal, {batch_, 1, length_}}), x);
      default: return b_.Transpose(x, random_.Pick<Shape>({{2, 0, 1}, {1, 2, 0}, {2, 1, 0}}));
    }
  }

  // Its padding follows the image's size.
  Window Halving(TensorId x) const {
    const SizedWindowAxis strided = {.kernel = 3, .stride = 2};
    return {strided.PaddedSame(b_.shape(x)[1]), strided.PaddedSame(b_.shape(x)[2])};
  }

  TensorId OnImages(TensorId x) {
    const int64_t channels = Channels(x);
    const SizedWindowAxis same = {.kernel = 3, .pad_before = 1, .pad_after = 1};
    const auto conv = [&](TensorId from, const SizedWindowAxis& axis, int64_t outputs, int64_t groups = 1) {
      const TensorId weights = Weights({outputs, axis.kernel, axis.kernel, Channels(from) / groups});
      return Rounded(Conv(b_, {.window = {axis, axis}, .groups = groups}, from, weights, std::nullopt));
    };
    switch (random_.Int(0, 9)) {
      case 0: return conv(x, same, random_.Pick<int64_t>({16, 24, 64}));
      case 1: return conv(x, same, channels, channels);
      case 2: return b_.Binary(Opcode::kAdd, x, conv(conv(x, same, 32), same, channels));
      case 3: return Pool(b_, random_.Pick({op::Pool::kMax, op::Pool::kAverage}), {same, same}, x);
      case 4: return Concat(b_, {conv(x, {}, 16), conv(x, same, 8)}, 3);
      case 5: return b_.Binary(Opcode::kMul, x, conv(Rounded(Reduce(b_, op::Reduce::kMean, x, {1, 2})), {}, channels));
      case 6:
        return b_.Add(op::Resize{.mode = random_.Pick({op::Resize::kHalfPixel, op::Resize::kAlignCorners}),
                                 .axes = {{{b_.shape(x)[1] + 1}, {CeilDivide(b_.shape(x)[2], 2)}}}},
                      {x});
      case 7: {
        const int64_t groups = random_.Pick<int64_t>({1, channels});
        return Conv(b_, {.window = Halving(x), .groups = groups}, x, Weights({channels, 3, 3, channels / groups}),
                    std::nullopt);
      }
      case 8: return Pool(b_, random_.Pick({op::Pool::kMax, op::Pool::kAverage}), Halving(x), x);
      default: return conv(conv(conv(x, {}, 600), {}, 448), {}, 8);
    }
  }

  Graph Finish(const TensorIds& outputs) {
    EXPECT_EQ(b_.status(), absl::OkStatus());
    for (const TensorId output : outputs) b_.graph().outputs.push_back({"", output});
    return b_.Finish();
  }

  Random random_;
  Size batch_;
  Size length_;
  GraphBuilder b_;
};

// A graph of that one layer, whose batch, height and width are open. Its usual sizes are the layer's own.
SizedModel WithOpenImages(const SampleLayer& sample) {
  const Layer& layer = sample.layer;
  const op::Conv& conv = layer.conv;
  const SizeList own = ImageShape(conv, layer.input_types[0].shape);
  const auto symbol = [](int number, const Size& least) {
    return Size::Symbol(number, {std::max<int64_t>(least.least(), 1), 1 << 9}, absl::StrCat("s", number));
  };
  const auto fewest = [&](int axis) {
    return conv.window[axis].extent() - conv.window[axis].pad_before - conv.window[axis].pad_after;
  };
  GraphBuilder b;
  b.graph().origins.resize(1);
  const SizeList axes = b.graph().sizes.axes =
      conv.dense ? SizeList{symbol(0, 1)} : SizeList{symbol(0, 1), symbol(1, fewest(0)), symbol(2, fewest(1))};
  const auto input = [&](DType dtype, Layout layout, SizeList shape) {
    if (layout == Layout::kNchw) shape = Permuted(shape, {0, 3, 1, 2});
    Port port = {.tensor = b.Input({dtype, shape})};
    for (const Size& size : shape) port.open_axes.push_back(size.last_symbol());
    return b.graph().inputs.emplace_back(port).tensor;
  };
  SizeList shape = axes;
  shape.push_back(own.back());
  TensorIds operands = {input(layer.input_types[0].dtype, conv.input_layout, shape), b.Constant(layer.weights),
                        b.Constant(layer.bias)};
  op::Conv plain = conv;
  plain.output_layout = Layout::kNhwc;  // No pass gives open images another.
  if (plain.integer) plain.integer->residual.reset();
  b.graph().outputs.push_back({"", b.Add(plain, operands)});
  SizedModel model = b.Finish();
  model.ChooseUsualSizes(conv.dense ? IntList{own[2].known_value()} : own.Part(0, 3).known_values());
  return model;
}

class OpenAxesTest : public EachCpuTest {
 protected:
  using Make = Graph (Maker::*)();

  static SizedModel OpenModel(Make make, uint64_t seed, const AxisSizes& batches, const SizeRange& lengths) {
    SizedModel model;
    model.axes = {{"batch", batches, OpenAxis::kBatch}, {"length", {lengths}}};
    for (const SizeRange& batch : batches)
      model.regions.push_back(
          (Maker(seed, {Size::Symbol(0, batch, "batch"), Size::Symbol(1, lengths, "length")}).*make)());
    // A batch that has one size in a region is still that axis.
    for (size_t i = 0; i < model.graph().inputs.size(); ++i)
      model.regions.front().inputs[i].open_axes = model.regions.back().inputs[i].open_axes;
    model.ChooseUsualSizes(model.PreferredSizes());
    return model;
  }

  ScheduleBook RandomSchedules(const SizedModel& model, int threads, Random& random) const {
    std::vector<BestRecord> records;
    for (const TaskUses& uses : ExtractTasks(Must(OptimizeModel(model, target_.activations())))) {
      EXPECT_EQ(Key(Must(ParseKey(uses.key))), uses.key);
      const std::optional<Schedule> schedule = Space(uses.task, *target_.isa).Random(random.engine());
      if (schedule && random.OneIn(2)) records.push_back({{uses.key, target_.name, threads}, target_.name, *schedule});
    }
    return ScheduleBook(records);
  }

  std::vector<std::string> KeysOf(const SizedModel& model) const {
    std::vector<std::string> keys;
    for (const TaskUses& uses : ExtractTasks(Must(OptimizeModel(model, target_.activations()))))
      keys.push_back(uses.key);
    return keys;
  }

  // A `tolerance` of 0 asks for equal bytes.
  void Check(Make make, int rounds, float tolerance = 0) {
    for (int round = 0; round < Rounds(rounds); ++round) {
      const uint64_t seed = SeedFor(round);
      const int threads = 1 + round % 2;
      Random random(seed);
      const int64_t most_batch = random.Pick({3, 9});
      const SizeRange lengths = {random.Pick({1, 1, 6}), make == &Maker::OfImages ? 24 : random.Pick({20, 70, 140})};
      const AxisSizes batches = random.OneIn(4) ? AxisSizes{{1, 1}, {2, most_batch}} : AxisSizes{{1, most_batch}};
      const SizedModel model = OpenModel(make, seed, batches, lengths);
      SCOPED_TRACE(
          absl::StrCat("seed ", seed, "\n", ToString(Must(OptimizeModel(model, target_.activations())).graph())));

      EXPECT_EQ(KeysOf(Must(MakeUpModel(Must(DescribeStructure(model, /*file_bytes=*/0))))), KeysOf(model));

      const auto any_length = [&] { return random.Int(lengths.least, lengths.most); };
      const std::vector<IntList> points = {{1, lengths.least},
                                           {2, lengths.most},
                                           {most_batch, lengths.least},
                                           {1, any_length()},
                                           {random.Int(2, most_batch), random.Int(lengths.least, 20)}};
      std::vector<Arrays> inputs;
      std::vector<Arrays> expected;
      for (const IntList& sizes : points) {
        const Graph fixed = (Maker(seed, sizes).*make)();
        Arrays& own = inputs.emplace_back();
        for (const Port& input : fixed.inputs) own.push_back(random.Values(fixed.type(input.tensor)));
        expected.push_back(Must(Interpret(Must(Canonicalize(fixed, target_.activations())), own)));
      }
      const std::vector<Arrays> got =
          Must(BuildAndRunEach(model, inputs, RandomSchedules(model, threads, random), threads));
      for (size_t point = 0; point < points.size(); ++point) {
        SCOPED_TRACE(DescribeSizes(model.axes, points[point]));
        for (size_t i = 0; i < expected[point].size(); ++i) {
          const Array& wanted = expected[point][i];
          if (tolerance == 0) {
            ASSERT_TRUE(got[point][i] == wanted) << "output " << i;
          } else {
            ASSERT_THAT(got[point][i].Floats(), testing::Pointwise(testing::FloatNear(tolerance), wanted.Floats()));
          }
        }
      }
    }
  }
};
INSTANTIATE_TEST_SUITE_P(Cpus, OpenAxesTest, kCpuOfEachIsa, CpuTestName);

TEST_P(OpenAxesTest, TokensGetTheBytesOfAFixedBuild) { Check(&Maker::OfTokens, HostRuns(target_) ? 8 : 4); }

TEST_P(OpenAxesTest, ImagesGetTheBytesOfAFixedBuild) { Check(&Maker::OfImages, HostRuns(target_) ? 6 : 3); }

TEST_P(OpenAxesTest, FloatAttentionStaysWithinItsTolerance) { Check(&Maker::OfFloatAttention, 2, 1e-4F); }

// Whatever the task's own sizes are, its schedule must serve the same layer at any others.
TEST_P(OpenAxesTest, EveryFamilyTakesItsExtentsWhenItRuns) {
  const int64_t families = std::ssize(AllFamilies());
  for (int round = 0; round < Rounds(static_cast<int>(families) * (HostRuns(target_) ? 4 : 1)); ++round) {
    Random random(SeedFor(round));
    const auto drawn = RandomTaskOf(AllFamilies()[round % families].number, *target_.isa, random);
    if (!drawn || IsProducts(drawn->first)) continue;
    const auto& [task, schedule] = *drawn;
    SCOPED_TRACE(absl::StrCat("round ", round, ": ", Key(task), " ", ToString(schedule)));
    SampleLayer sample = MakeSampleLayer(task, round);
    VaryValues(sample.layer, random);
    const SizedModel model = WithOpenImages(sample);
    const int threads = 1 + round % 2;
    // The record is for the task that the model asks for, which has more rows than a very small dense layer.
    const Task wanted = ExtractTasks(model).at(0).task;
    if (!MakePlan(wanted, *target_.isa, schedule).ok()) continue;
    const ScheduleBook book({{{Key(wanted), target_.name, threads}, target_.name, schedule}});
    const BuildOptions options = {{target_}, {.name = "model", .threads = threads}};
    ASSERT_EQ(Must(PlanBuild(model, book, options)).programs.at(0).tasks.at(0).choice.source, Choice::kTuned);

    std::vector<Arrays> inputs;
    std::vector<Arrays> expected;
    for (int point = 0; point < 5; ++point) {
      IntList sizes;
      for (const Size& axis : model.graph().sizes.axes)
        sizes.push_back(axis.least() +
                        (point == 0 ? 0 : random.Int(0, sizes.empty() && !sample.layer.conv.dense ? 2 : 9 * point)));
      Arrays& own = inputs.emplace_back();
      for (const TensorType& type : model.TypesAt(&Graph::inputs, sizes)) own.push_back(random.Values(type));
      expected.push_back(Must(Interpret(model.graph(), own, sizes)));
    }
    const std::vector<Arrays> got = Must(BuildAndRunEach(model, inputs, book, threads));
    for (size_t point = 0; point < got.size(); ++point) {
      SCOPED_TRACE(ToString(inputs[point][0].type()));
      if (IsFloat(got[point][0].dtype())) {
        ASSERT_THAT(got[point][0].Floats(), testing::Pointwise(testing::FloatNear(2e-2F), expected[point][0].Floats()));
      } else {
        ASSERT_TRUE(got[point][0] == expected[point][0]);
      }
    }
  }
}

}  // namespace
}  // namespace hone
