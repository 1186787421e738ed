// Random graphs, as an importer would write them, go through the whole build and must give the reference's bytes.
#include "src/compiler/choices/task_calls.h"
#include "src/compiler/placement/views.h"
#include "src/kernels/families/defaults.h"
#include "src/kernels/families/space.h"
#include "src/kernels/task/extract.h"
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/loops.h"
#include "src/model/import/lowering/resampling.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/passes/passes.h"
#include "src/model/reference/reference.h"
#include "tests/support/kernels.h"
#include "tests/support/status_matchers.h"

namespace hone {
namespace {

// Compilers evaluate the arguments of a call in different orders, so no call has two that draw. Braces keep their
// order.
class GraphMaker {
 public:
  explicit GraphMaker(uint64_t seed) : random_(seed), stored_(random_.Pick({DType::kUInt8, DType::kInt8})) {
    b_.graph().origins.resize(1);
  }

  Graph Make(std::vector<Array>& inputs) {
    const Shape shape = {random_.OneIn(5) ? 2 : 1, random_.Int(3, 12), random_.Int(3, 12),
                         random_.Pick<int64_t>({1, 3, 8, 16, 21, 70})};
    const TensorId input = Input({random_.OneIn(3) ? DType::kFloat32 : stored_, shape});
    images_ = {IsFloat(b_.dtype(input)) ? Requantized(input) : Dequantized(input)};
    for (int layer = 0; layer < 9; ++layer) {
      const TensorId y = AnyLayer(random_.OneIn(4) ? Earlier() : images_.back());
      if (b_.TakeStatus().ok() && b_.type(y).elements().known_value() > 0 &&
          b_.type(y).elements().known_value() < 40'000)
        images_.push_back(random_.OneIn(6) ? y : Requantized(y));
    }
    for (const TensorId x : {images_.back(), Earlier(), AnyEnding(Earlier()), AnyEnding(images_.back())}) {
      const bool quantize = IsFloat(b_.dtype(x)) && random_.OneIn(2);
      b_.graph().outputs.push_back({"", quantize ? b_.Quantize(x, Parameters(), stored_) : x});
    }
    EXPECT_EQ(b_.status(), absl::OkStatus());
    inputs = inputs_;
    return b_.Finish();
  }

  // Convolutions in a row, with tensors between them that outgrow the cache even when two threads share them.
  Graph MakeLargeChain(std::vector<Array>& inputs) {
    const int64_t batch = random_.Int(1, 2);
    const TensorId x = Dequantized(Input({stored_, {batch, random_.Int(200, 230) / batch, random_.Int(130, 150), 4}}));
    const bool residual = random_.OneIn(3);
    const int64_t channels = random_.Pick<int64_t>({48, 51, 64});
    TensorId y =
        Convolution(x, random_.OneIn(2) || residual ? Window() : Window{{{3, 1, 1, 2, 1}, {2}}}, channels, 1, false);
    y = Convolution(y, residual ? Window{{{3, 1, 1, 1, 1}, {}}} : AnyWindow(), channels, channels, false);
    y = Convolution(y, residual ? Window() : AnyWindow(), 4, 1, false);
    if (residual) y = b_.Binary(Opcode::kAdd, x, Requantized(y));
    b_.graph().outputs.push_back({"", b_.Quantize(y, Parameters(), stored_)});
    inputs = inputs_;
    return b_.Finish();
  }

  // Convolutions that read each other, some with several readers and some as residuals.
  Graph MakeConvolutions(std::vector<Array>& inputs) {
    const Shape shape = {random_.Int(1, 2), random_.Int(5, 12), random_.Int(5, 12), 8};
    images_ = {Dequantized(Input({stored_, shape}))};
    const Window same_size = {{{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}}};
    for (int layer = 0; layer < 7; ++layer) {
      const TensorId x = random_.OneIn(3) ? Earlier() : images_.back();
      const int64_t channels = b_.shape(x)[3].known_value();
      const auto next = [&](TensorId from, const Window& window, int64_t outputs, int64_t groups) {
        return Requantized(ConvolutionOfQuantized(from, window, outputs, groups, /*may_arrive_late=*/false));
      };
      switch (random_.Int(0, 3)) {
        case 0: images_.push_back(next(x, AnyWindowThatFits(), channels, channels)); break;
        case 1:
          images_.push_back(
              Requantized(b_.Binary(Opcode::kAdd, x, next(next(x, same_size, 24, 1), same_size, channels, 1))));
          break;
        default: {
          const Window window = AnyWindowThatFits();
          images_.push_back(next(x, window, random_.Pick<int64_t>({16, 24, 64, 96}), 1));
        }
      }
    }
    for (const TensorId x : {images_.back(), Earlier()}) {
      const TensorId y = ConvolutionOfQuantized(x, same_size, 8, 1, /*may_arrive_late=*/false);
      b_.graph().outputs.push_back({"", b_.Quantize(y, Parameters(), stored_)});
    }
    EXPECT_EQ(b_.status(), absl::OkStatus());
    inputs = inputs_;
    return b_.Finish();
  }

 private:
  TensorId Input(const TensorType& type) {
    inputs_.push_back(random_.Values(type));
    return b_.graph().inputs.emplace_back(Port{"", b_.Input(type)}).tensor;
  }
  TensorId Earlier() { return images_[random_.Int(0, std::ssize(images_) - 1)]; }
  Quantization Parameters() {
    return {{random_.Pick({0.03F, 0.03F, 0.021F, 0.05F})},
            {Lowest(stored_) + random_.Pick<int64_t>({120, 120, 0, 131})}};
  }
  TensorId Dequantized(TensorId x) { return b_.Dequantize(x, Parameters()); }
  TensorId Requantized(TensorId x) {
    const Quantization q = Parameters();
    return b_.Dequantize(b_.Quantize(x, q, stored_), q);
  }

  Window AnyWindow() {
    Window window;
    for (SizedWindowAxis& axis : window) {
      axis = {random_.Int(1, 3), random_.Pick<int64_t>({1, 1, 2}), random_.OneIn(6) ? 2 : 1};
      axis.pad_before = random_.Int(0, axis.kernel - 1);
      axis.pad_after = axis.kernel - 1 - axis.pad_before;
    }
    return window;
  }

  // Any image, however small.
  Window AnyWindowThatFits() {
    Window window = AnyWindow();
    for (SizedWindowAxis& axis : window) axis.pad_after += (axis.kernel - 1) * (axis.dilation - 1);
    return window;
  }

  // Some weights arrive when the model runs.
  TensorId Weights(const Shape& shape, bool may_arrive_late = true) {
    const TensorType type = {random_.Pick({DType::kInt8, DType::kUInt8}), shape};
    Quantization q = {.scales = {}, .zero_points = {}};
    for (int64_t o = random_.OneIn(2) ? 1 : shape[0]; o > 0; --o) {
      q.scales.push_back(random_.Float(0.01F, 0.02F) / std::sqrt(static_cast<float>(Product(shape, 1))));
      q.zero_points.push_back(type.dtype == DType::kInt8 ? 0 : random_.Int(120, 135));
    }
    return b_.Dequantize(may_arrive_late && random_.OneIn(8) ? Input(type) : b_.Constant(random_.Values(type)), q);
  }

  TensorId ConvolutionOfQuantized(TensorId x, const Window& window, int64_t outputs, int64_t groups,
                                  bool may_arrive_late) {
    const TensorId weights =
        Weights({outputs, window[0].kernel, window[1].kernel, b_.shape(x)[3].known_value() / groups}, may_arrive_late);
    const TensorId y =
        Conv(b_, {window, groups}, x, weights, b_.Constant(random_.Values({DType::kFloat32, {outputs}})));
    return random_.OneIn(2) ? b_.Add(op::Clamp{0, 3}, {y}) : y;
  }

  TensorId Convolution(TensorId x, const Window& window, int64_t outputs, int64_t groups, bool may_arrive_late = true) {
    return ConvolutionOfQuantized(Requantized(x), window, outputs, groups, may_arrive_late);
  }

  TensorId Residual(TensorId x) {
    const TensorId inner = random_.OneIn(3) ? x : Convolution(x, {}, 12, 1);
    const Opcode opcode = random_.Pick({Opcode::kAdd, Opcode::kSub});
    return b_.Binary(opcode, x, Requantized(Convolution(inner, {}, b_.shape(x)[3].known_value(), 1)));
  }

  op::Resize::Axis AnyResizedAxis() { return {random_.Int(1, 14), random_.OneIn(2) ? 0 : random_.Float(0.3F, 3)}; }

  TensorId AnyLayer(TensorId x) {
    const Shape shape = b_.shape(x).known_values();
    const int64_t channels = shape[3];
    const Window window = AnyWindow();
    const int64_t axis = random_.Int(0, 3);
    switch (random_.Int(0, 17)) {
      case 0: return Convolution(x, window, random_.Int(1, 40), 1);
      case 1: return Convolution(x, window, channels, channels);
      case 2:
      case 16: return Residual(x);
      case 3: return Convolution(Pad(b_, x, {0, 1, 0, 0}, {0, 1, 2, 0}), window, 8, 1);
      case 4: return Concat(b_, {Convolution(x, {}, 5, 1), x, Convolution(x, {}, 16, 1)}, 3);
      case 5: return Concat(b_, {Requantized(b_.Map(x, Tanh)), x}, axis);
      case 6: return Pool(b_, random_.Pick({op::Pool::kMax, op::Pool::kAverage}), window, x);
      case 7:
        return b_.Binary(Opcode::kMul, x,
                         Requantized(b_.Map(Requantized(Reduce(b_, op::Reduce::kMean, x, {1, 2})), Logistic)));
      case 8: return b_.Map(x, random_.Pick({HardSwish, Erf, Abs, Floor, Softplus}));
      case 9: {
        const auto mode = static_cast<op::Resize::Mode>(random_.Int(0, op::Resize::kAlignCorners));
        return b_.Add(op::Resize{mode, /*multiplies=*/random_.OneIn(3), {AnyResizedAxis(), AnyResizedAxis()}}, {x});
      }
      case 10: {
        const double slope = random_.Float(0.3F, 3);
        const int64_t size = random_.Int(1, 14);
        return ResizeNearest(b_, x,
                             {random_.Int(1, 3), size, b_.Scalar(DType::kFloat32, 1),
                              [=](Expr index, Expr, Expr, Expr) { return Floor(index * slope) - 1; }});
      }
      case 11: return b_.Transpose(x, random_.Pick<Shape>({{0, 3, 1, 2}, {0, 2, 3, 1}, {0, 2, 1, 3}, {0, 1, 3, 2}}));
      case 12: {
        const int64_t along = random_.Int(1, 3);
        const int64_t first = random_.Int(-4, 1);
        const int64_t end = random_.Pick({INT64_MAX, INT64_MIN});
        return SliceAxis(b_, x, along, first, end, random_.Pick({1, 2, -1}));
      }
      case 13:
        return Pad(b_, x, {0, 0, 2, 1}, {0, 1, 0, 0}, random_.Pick({Border::kConstant, Border::kReflect}),
                   b_.Scalar(DType::kFloat32, 0.5));
      case 14: {
        // These weights get padded, and with several zero points that would make a float layer, whose bytes may differ.
        const auto drawn = b_.MadeBy<op::Dequantize>(Weights({4, 3, 2, channels}));
        if (!drawn) return kNoTensor;
        Quantization q = drawn->op.quantization;
        std::ranges::fill(q.zero_points, q.zero_point());
        const TensorId weights = b_.Dequantize(drawn->inputs[0], q);
        return TransposedConv(b_, {{{3, 2}, {2, 2}}}, 1, {2 * shape[1], 2 * shape[2]}, Requantized(x), weights,
                              std::nullopt);
      }
      case 15: return b_.Map(x, b_.Constant(random_.Values({DType::kFloat32, {channels}})), LeakyRelu);
      default: return MatMul(b_, x, SwapLastAxes(b_, Requantized(b_.Map(x, Tanh))));
    }
  }

  // Over the rows of the image, with a task in the loop.
  TensorId Recurrence(TensorId x) {
    const TensorId rows =
        b_.Reshape(x, {b_.shape(x)[0] * b_.shape(x)[1], b_.shape(x)[2], b_.shape(x)[3].known_value()});
    const TensorId first = Squeeze(b_, SliceAxis(b_, rows, 0, 0, 1), {0});
    const TensorId weights = Weights({b_.shape(x)[3].known_value(), b_.shape(x)[3].known_value()});
    const Turn last =
        Recur(b_, {rows}, {first}, random_.OneIn(2), [&](const TensorIds& slices, const TensorIds& state) {
          const TensorId sum =
              b_.Binary(Opcode::kAdd, slices[0], Dense(b_, Requantized(state[0]), weights, std::nullopt));
          return Turn{{b_.Binary(Opcode::kSub, sum, first)}, {b_.Map(sum, Tanh)}};
        });
    return random_.OneIn(2) ? last.results[0] : last.carried[0];
  }

  TensorId OfSixteenBits(TensorId x) {
    const Quantization q = {{1e-4F}, {random_.Int(-300, 300)}};
    const TensorId rounded = b_.Dequantize(b_.Quantize(x, q, DType::kInt16), q);
    // Unlike a layer, an ending is not dropped when its window is too large for the image.
    return ConvolutionOfQuantized(rounded, AnyWindowThatFits(), 5, 1, /*may_arrive_late=*/false);
  }

  // Scores are whole numbers, so that many are equal.
  TensorId Suppression() {
    const TensorId boxes = Input({DType::kFloat32, {2, 30, 4}});
    const auto scores = [&](const Shape& shape) { return b_.Map(Input({DType::kFloat32, shape}), Floor); };
    if (random_.OneIn(2)) {
      const op::NonMaxSuppression nms = {random_.Int(1, 30), random_.OneIn(2)};
      const TensorId limit = b_.SizeAs(DType::kInt64, random_.Int(0, 30));
      const TensorIds found = b_.AddWithOutputs(
          nms, {boxes, scores({2, 3, 30}), b_.Scalar(DType::kFloat32, 0.1), b_.Scalar(DType::kFloat32, -1), limit}, 2);
      return b_.Binary(Opcode::kAdd, found[0], found[1]);
    }
    const op::SelectDetections select = {.max_detections = random_.Int(1, 20),
                                         .classes_per_detection = random_.Int(1, 4),
                                         .detections_per_class = random_.Int(1, 10),
                                         .per_class = random_.OneIn(2),
                                         .score_threshold = 1,
                                         .iou_threshold = 0.1F};
    TensorIds outputs = b_.AddWithOutputs(select, {boxes, scores({2, 30, 3})}, 4);
    for (TensorId& output : outputs) output = ReshapeInferring(b_, output, {-1});
    return Concat(b_, outputs, 0);
  }

  TensorId AnyEnding(TensorId x) {
    const int64_t axis = random_.Int(1, 3);
    const bool flag = random_.OneIn(2);
    switch (random_.Int(0, 14)) {
      case 14: return Suppression();
      case 7: return Recurrence(x);
      case 8: return OfSixteenBits(x);
      case 9: return CumulativeSum(b_, x, axis, flag, random_.OneIn(2));
      case 10: return b_.Convert(b_.Map(x, random_.Pick({Sin, Cos})), DType::kFloat16);
      case 11: return b_.Map(x, [](Expr v) { return Pow(Abs(v), FloorMod(v, v.Constant(0.3))); });
      case 12: {
        const TensorId sizes = b_.Convert(b_.Sizes(b_.shape(x).Part(0, axis)), DType::kInt32);
        const TensorId places = b_.Map(Input({DType::kInt32, {5, axis}}), sizes, TruncatedMod);
        const Formula sum =
            MakeFormula({DType::kFloat32, DType::kFloat32}, [](const auto& in) { return in[0] + in[1]; });
        return b_.Add(op::ScatterNd{sum}, {x, places, b_.Add(op::GatherNd{}, {x, places})});
      }
      case 0: return Softmax(b_, x, {axis}, random_.OneIn(2));
      case 1: return ArgExtreme(b_, {axis, random_.OneIn(2), random_.OneIn(2)}, x, false);
      case 2:
        return Reduce(b_,
                      random_.Pick({op::Reduce::kSum, op::Reduce::kMax, op::Reduce::kMin, op::Reduce::kMaxOrNan,
                                    op::Reduce::kMinOrNan}),
                      x, {axis, 3});
      case 3: return Standardize(b_, x, {3}, 1e-5F).value;
      case 4:
        return b_.AddWithOutputs(op::TopK{(b_.shape(x)[3].known_value() + 1) / 2, flag}, {x}, 2)[random_.Int(0, 1)];
      case 5: {
        const auto size = static_cast<double>(b_.shape(x)[axis].known_value());
        const auto in_range = [=](Expr index) { return TruncatedMod(index, index.Constant(size)); };
        return Gather(b_, x, b_.Map(Input({DType::kInt32, {2, 3}}), in_range), axis);
      }
      case 6:
        return b_.Map(b_.Convert(x, DType::kInt32), Input({DType::kInt32, {b_.shape(x)[3].known_value()}}), FloorDiv);
      default: {
        const TensorId weights = Weights({7, b_.shape(x)[3].known_value()});
        return Dense(b_, Requantized(x), weights, std::nullopt);
      }
    }
  }

  Random random_;
  DType stored_;
  GraphBuilder b_;
  TensorIds images_;
  std::vector<Array> inputs_;
};

using RandomGraphTest = EachCpuTest;
INSTANTIATE_TEST_SUITE_P(Cpus, RandomGraphTest, kCpuOfEachIsa, CpuTestName);

TEST_P(RandomGraphTest, GivesTheReferencesBytes) {
  for (int round = 0; round < Rounds(40); ++round) {
    const uint64_t seed = SeedFor(round);
    std::vector<Array> inputs;
    const Graph graph = GraphMaker(seed).Make(inputs);
    // The other signedness inside, which must not show either.
    const Graph canonical =
        Must(Canonicalize(graph, target_.activations() == DType::kInt8 ? DType::kUInt8 : DType::kInt8));
    SCOPED_TRACE(absl::StrCat("seed ", seed, "\n", ToString(canonical)));
    const std::vector<Array> expected = Must(Interpret(canonical, inputs));
    const std::vector<Array> got = Must(BuildAndRun(graph, inputs, ScheduleBook(), 1 + round % 2));
    for (size_t i = 0; i < expected.size(); ++i) ASSERT_TRUE(got[i].bytes() == expected[i].bytes()) << "output " << i;
  }
}

TEST_P(RandomGraphTest, FusionByRowsChangesNoByte) {
  for (int round = 0; round < Rounds(HostRuns(target_) ? 6 : 1); ++round) {
    const uint64_t seed = SeedFor(round);
    const int threads = 1 + round % 2;
    std::vector<Array> inputs;
    const Graph graph = GraphMaker(seed).MakeLargeChain(inputs);
    const Graph optimized = Must(Optimize(graph, target_.activations()));
    Random random(seed);
    std::vector<BestRecord> schedules;
    for (const TaskUses& uses : ExtractTasks(optimized)) {
      const std::optional<Schedule> schedule = Space(uses.task, *target_.isa).Random(random.engine());
      if (schedule && Must(MakePlan(uses.task, *target_.isa, *schedule))->unit_rows())
        schedules.push_back({{uses.key, target_.name, threads}, target_.name, *schedule});
    }
    const ScheduleBook book(schedules);
    SCOPED_TRACE(absl::StrCat("seed ", seed, "\n", ToString(optimized)));
    ASSERT_TRUE(std::ranges::any_of(Must(PlanTaskCalls(optimized, book, {target_, threads})).of_node,
                                    [](const auto& call) { return call.second.joins_next; }));
    const Array expected = Must(Interpret(Must(Canonicalize(graph, target_.activations())), inputs))[0];
    ASSERT_TRUE(Must(BuildAndRun(graph, inputs, book, threads))[0].bytes() == expected.bytes());
  }
}

// Whatever a lock file may say, for tasks of any family.
TEST_P(RandomGraphTest, ChoicesBetweenLayersChangeNoByte) {
  int fused = 0;
  for (int round = 0; round < Rounds(HostRuns(target_) ? 12 : 3); ++round) {
    const uint64_t seed = SeedFor(round);
    const int threads = 1 + round % 3;
    std::vector<Array> inputs;
    const Graph graph = GraphMaker(seed).MakeConvolutions(inputs);
    const Graph optimized = Must(Optimize(graph, target_.activations()));
    Random random(seed);
    std::vector<BestRecord> records;
    for (const TaskUses& uses : ExtractTasks(optimized)) {
      const Schedule usual = Must(DefaultSchedule(uses.task, *target_.isa, threads));
      const Schedule schedule = Space(uses.task, *target_.isa).Random(random.engine()).value_or(usual);
      BestRecord& record = records.emplace_back(BestRecord{{uses.key, target_.name, threads}, target_.name, schedule});
      record.between.set_fuse(random.Pick<uint32_t>({0, kNeverFuse, kAlwaysFuse, kAlwaysFuse, kAlwaysFuse}));
      record.between.set_band_kb(random.Pick<uint32_t>({0, 1, 4, 128}));
      record.between.set_copy_input(random.Pick<uint32_t>({0, 1}));
      record.between.set_threads(random.Pick<uint32_t>({0, 1, 2, 256}));
    }
    const ScheduleBook book(records);
    const TaskCalls calls = Must(PlanTaskCalls(optimized, book, {target_, threads}));
    for (const auto& [node, call] : calls.of_node) fused += call.joins_next ? 1 : 0;
    SCOPED_TRACE(absl::StrCat("seed ", seed, "\n", ToString(optimized)));
    const std::vector<Array> expected = Must(Interpret(Must(Canonicalize(graph, target_.activations())), inputs));
    const std::vector<Array> got = Must(BuildAndRun(graph, inputs, book, threads));
    for (size_t i = 0; i < expected.size(); ++i) ASSERT_TRUE(got[i].bytes() == expected[i].bytes()) << "output " << i;
  }
  EXPECT_TRUE(fused > 0 || !HostRuns(target_));
}

using ViewsTest = EachCpuTest;
INSTANTIATE_TEST_SUITE_P(Cpus, ViewsTest, testing::Values("sapphirerapids"), CpuTestName);

TEST_P(ViewsTest, BetweenLayersChangeNoByte) {
  int halos = 0;
  int padded_strides = 0;
  for (int round = 0; round < Rounds(28); ++round) {
    const uint64_t seed = SeedFor(round);
    const int threads = 1 + round % 2;
    std::vector<Array> inputs;
    const Graph graph = GraphMaker(seed).MakeConvolutions(inputs);
    const Graph optimized = Must(Optimize(graph, target_.activations()));
    // Mostly on tiles and in place, among a few layers of any family.
    Random random(seed);
    std::vector<BestRecord> schedules;
    for (const TaskUses& uses : ExtractTasks(optimized)) {
      std::optional<Schedule> schedule = RandomScheduleOf(/*family=*/5, uses.task, *target_.isa, random);
      if (!schedule || random.OneIn(6)) schedule = Space(uses.task, *target_.isa).Random(random.engine());
      if (!schedule) continue;
      schedule->clear_gather_windows();
      schedule->set_stage_input(random.OneIn(6));
      schedules.push_back({{uses.key, target_.name, threads}, target_.name, *schedule});
    }
    const ScheduleBook book(schedules);
    const SizedModel model = optimized;
    const TaskCalls calls = Must(PlanTaskCalls(model, book, {target_, threads}));
    for (const auto& [tensor, images] : ChooseViews(model.graph(), calls.of_node)) {
      halos += images.view.has_halo() ? 1 : 0;
      padded_strides += images.pixel_stride() > images.channels ? 1 : 0;
    }
    SCOPED_TRACE(absl::StrCat("seed ", seed, "\n", ToString(optimized)));
    const std::vector<Array> expected = Must(Interpret(Must(Canonicalize(graph, target_.activations())), inputs));
    const std::vector<Array> got = Must(BuildAndRun(graph, inputs, book, threads));
    for (size_t i = 0; i < expected.size(); ++i) ASSERT_TRUE(got[i].bytes() == expected[i].bytes()) << "output " << i;
  }
  EXPECT_GT(halos, 20);
  EXPECT_GT(padded_strides, 5);
}

// The reference interprets a graph that has been through these passes, so they need a check of their own.
TEST(ExactPassesTest, ChangeNoValue) {
  for (int seed = 0; seed < Rounds(150); ++seed) {
    std::vector<Array> inputs;
    const Graph graph = Must(passes::PropagateLayout(GraphMaker(seed).Make(inputs)));
    SCOPED_TRACE(absl::StrCat("seed ", seed, "\n", ToString(graph)));
    const std::vector<Array> expected = Must(Interpret(graph, inputs));
    const Graph changed = Must(
        passes::ChooseSignedness(Must(passes::HoistQuantize(graph)), seed % 2 == 0 ? DType::kInt8 : DType::kUInt8));
    const std::vector<Array> got = Must(Interpret(changed, inputs));
    for (size_t i = 0; i < expected.size(); ++i) ASSERT_TRUE(got[i].bytes() == expected[i].bytes()) << "output " << i;
  }
}

// The shape and the axes of each reduction that rounds.
std::set<IntList> SumsIn(const Graph& graph) {
  std::set<IntList> sums;
  for (const Node& node : graph.nodes) {
    const auto* reduce = node.As<op::Reduce>();
    if (reduce == nullptr || reduce->picks_a_value()) continue;
    IntList sum = graph.type(node.inputs[0]).shape.known_values();
    sum.insert(sum.end(), {reduce->first_axis, reduce->end_axis});
    sums.insert(sum);
  }
  return sums;
}

// It moves float sums to other axes, and so changes their order. Rounding that to bytes may then give the next one,
// which later layers enlarge, so only the graphs with no such sum are compared.
TEST(LayoutPassTest, ChangesNoValue) {
  int compared = 0;
  for (int seed = 0; seed < Rounds(150); ++seed) {
    std::vector<Array> inputs;
    const Graph graph = GraphMaker(seed).Make(inputs);
    const Graph changed = Must(passes::PropagateLayout(graph));
    if (SumsIn(changed) != SumsIn(graph)) continue;
    SCOPED_TRACE(absl::StrCat("seed ", seed, "\n", ToString(graph)));
    const std::vector<Array> expected = Must(Interpret(graph, inputs));
    const std::vector<Array> got = Must(Interpret(changed, inputs));
    for (size_t i = 0; i < expected.size(); ++i) ASSERT_TRUE(got[i].bytes() == expected[i].bytes()) << "output " << i;
    compared += ToString(changed) != ToString(graph) ? 1 : 0;
  }
  EXPECT_GT(compared, 50);
}

}  // namespace
}  // namespace hone
