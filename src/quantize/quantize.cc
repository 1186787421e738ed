#include "src/quantize/quantize.h"

#include "absl/strings/str_join.h"
#include "src/base/text.h"
#include "src/quantize/advice.h"
#include "src/quantize/prepare.h"
#include "src/quantize/sample_sets.h"
#include "src/quantize/search/simulator.h"
#include "src/quantize/summary.h"

namespace hone::quantize {
namespace {

// The mix in which each part that can has the precision that the options name.
Precision UsualPrecision(const Graph& graph, const Node& layer, const Options& options) {
  const RoundingOptions& rounding = options.rounding;
  if (!rounding.is_for_dense_layers()) return Precision::kStatic;
  if (rounding.method == Method::kDynamic)
    return WhyNotDynamic(graph, layer) == nullptr ? Precision::kDynamic : Precision::kFloat;
  if (!layer.As<op::Conv>()->dense) return Precision::kFloat;
  // A search could not tell what four bits do to so large a layer, and so would never give it more.
  const bool is_unweighed = options.search && !Simulator::CanSwapWeights(graph, layer);
  return rounding.weights.bits == 4 && !is_unweighed ? Precision::kBlocksOfFour : Precision::kBlocksOfEight;
}

absl::StatusOr<Mix> FullestMix(const Graph& graph, const Parts& parts, const Options& options) {
  Mix mix;
  for (const Node* layer : parts.layers) {
    const Precision precision = UsualPrecision(graph, *layer, options);
    if (!parts.kept.contains(layer->origin) && precision != Precision::kFloat) mix[layer] = precision;
  }
  if (mix.empty()) {
    return Invalid("--method ", options.rounding.method == Method::kDynamic ? "dynamic" : "weights",
                   " quantizes dense layers, and finds none. Give --data, and leave --method out");
  }
  for (const Node* table : parts.tables) mix[table] = Precision::kStatic;
  // Bytes often harm attention, so only a search may give it those.
  if (!options.search || options.rounding.method != Method::kAuto || !IsByte(options.rounding.activations)) return mix;
  for (const auto& [first, second] : parts.attention) mix[first] = mix[second] = Precision::kStatic;
  return mix;
}

class Job {
 public:
  Job(SizedModel model, const Options& options)
      : model_(std::move(model)),
        graph_(model_.graph()),
        options_(options),
        pace_(options.on_progress, options.start, options.budget) {}

  absl::StatusOr<QuantizedModel> Run() {
    // Whatever can be refused is, before the samples are worked through.
    HONE_ASSIGN_OR_RETURN(parts_, FindParts(graph_, options_.keep_float));
    HONE_ASSIGN_OR_RETURN(fullest_, FullestMix(graph_, parts_, options_));
    HONE_RETURN_IF_ERROR(ExportOnnx(model_, {}).status());
    HONE_ASSIGN_OR_RETURN(sets_, SampleSets::Find(model_, options_, result_.notices));
    HONE_ASSIGN_OR_RETURN(const std::vector<Shape> typical, AdoptTypicalSizes());
    const std::optional<Exam> report = sets_.ForReport();
    const TensorIds watched = options_.search ? WatchedTensors(graph_) : TensorIds();
    HONE_ASSIGN_OR_RETURN(Calibration calibration, PlanAndCalibrate(watched, /*has_samples=*/report.has_value()));
    NoteDeadTensors(calibration);
    Recipe recipe(graph_, parts_, options_.rounding, std::move(calibration));
    MixBuilder builder(model_, recipe, typical);
    Judge judge(graph_, exact_, watched, pace_);
    const Workshop shop = {model_, parts_, plan_, exact_, recipe, builder, judge, pace_};
    HONE_ASSIGN_OR_RETURN(const Mix mix,
                          options_.search ? SearchMix(shop, *options_.search) : TakeFullestMix(shop, report));
    if (report) HONE_RETURN_IF_ERROR(MeasureLayers(shop, mix, report->samples));
    HONE_ASSIGN_OR_RETURN(OnnxFile file, builder.Write(mix));
    result_.file = std::move(file.bytes);
    NoteHurry();
    return std::move(result_);
  }

 private:
  absl::StatusOr<std::vector<Shape>> AdoptTypicalSizes() {
    if (model_.axes.empty()) return std::vector<Shape>();
    HONE_ASSIGN_OR_RETURN(const std::vector<Shape> typical, sets_.TypicalShapes());
    // A sample that the model does not take is refused when it runs, with its name.
    const absl::StatusOr<IntList> sizes = typical.empty() ? IntList() : model_.SizesOfInputs(typical);
    if (typical.empty() || !sizes.ok()) return std::vector<Shape>();
    model_.ChooseUsualSizes(*sizes);
    return typical;
  }

  absl::Status CompileFloatModel(const TensorIds& watched) {
    TensorIds observed = ObservedTensors(parts_, plan_);
    observed.insert(observed.end(), parts_.results.begin(), parts_.results.end());
    HONE_ASSIGN_OR_RETURN(exact_, FloatModel::Compile(model_, watched, observed));
    return absl::OkStatus();
  }

  // It starts again without the bodies that turn out to have no samples.
  absl::StatusOr<Calibration> PlanAndCalibrate(const TensorIds& watched, bool has_samples) {
    for (;;) {
      plan_ = PlanQuantization(graph_, parts_, fullest_, options_.rounding.style());
      if (has_samples) HONE_RETURN_IF_ERROR(CompileFloatModel(watched));
      HONE_ASSIGN_OR_RETURN(Calibration calibration, CalibrateAsAsked());
      std::set<int> unreached;
      for (const auto& [id, statistics] : calibration.statistics) {
        if (statistics.is_empty() && graph_.tensors[id].body != 0) unreached.insert(graph_.tensors[id].body);
      }
      const size_t kept_before = parts_.kept.size();
      HONE_RETURN_IF_ERROR(KeepUnreachedBodies(graph_, unreached, parts_));
      if (parts_.kept.size() == kept_before) return calibration;
      result_.notices.push_back(absl::StrCat(Count(static_cast<int64_t>(parts_.kept.size() - kept_before), "node"),
                                             " stay in float, since no sample runs their branch or their loop"));
      HONE_ASSIGN_OR_RETURN(fullest_, FullestMix(graph_, parts_, options_));
    }
  }

  absl::StatusOr<Calibration> CalibrateAsAsked() {
    const std::optional<Samples>& data = sets_.data();
    if (!data || !options_.rounding.needs_samples())
      return CalibrateGlobally(graph_, plan_, options_.rounding.global_bound);
    result_.samples = data->count();
    const Samples samples = options_.search ? sets_.ForSearch(options_.search->bound).calibration : *data;
    return Calibrate(graph_, parts_, plan_, options_.rounding, exact_, samples, pace_);
  }

  absl::StatusOr<Mix> SearchMix(const Workshop& shop, const SearchOptions& search) {
    constexpr int64_t kBatchesForVariation = 64;
    const SearchSamples samples = sets_.ForSearch(search.bound);
    HONE_RETURN_IF_ERROR(shop.judge.Learn(samples.calibration.AtMost(kBatchesForVariation)));
    HONE_ASSIGN_OR_RETURN(const SearchResult found, SearchPrecisions(shop, fullest_, samples, search));
    Summarize(graph_, parts_, options_.rounding, found.mix, &found, result_);
    result_.bound = search.bound;
    result_.quality = found.quality;
    if (found.confirmed_on == 0)
      result_.notices.emplace_back("the samples are too few to spare any for confirming the result; give about 100");
    if (found.mix.empty())
      result_.notices.push_back(
          absl::StrCat("no faster mix than float has ", search.bound.Describe(), ", so the file is float"));
    return found.mix;
  }

  absl::StatusOr<Mix> TakeFullestMix(const Workshop& shop, const std::optional<Exam>& report) {
    Summarize(graph_, parts_, options_.rounding, fullest_, /*search=*/nullptr, result_);
    if (!report) return fullest_;
    pace_.Begin(Stage::kChecking);
    HONE_ASSIGN_OR_RETURN(Probe built, shop.builder.Compile(fullest_, {}));
    HONE_ASSIGN_OR_RETURN(result_.quality, shop.judge.Measure(built, *report, {0, 0.9}));
    return fullest_;
  }

  // In a build of its own, since showing a layer's result keeps its activation from joining it.
  absl::Status MeasureLayers(const Workshop& shop, const Mix& mix, const Samples& samples) {
    constexpr int64_t kBatchesForLayers = 16;
    // A tensor in a body cannot be an output of the file.
    TensorIds shown;
    std::ranges::copy_if(parts_.results, std::back_inserter(shown),
                         [&](TensorId id) { return graph_.tensors[id].body == 0; });
    if (shown.empty()) return absl::OkStatus();
    HONE_ASSIGN_OR_RETURN(Probe built, shop.builder.Compile(mix, shown));
    HONE_ASSIGN_OR_RETURN(const std::vector<SignalToNoise> ratios,
                          shop.judge.MeasureInner(built, shown, samples.AtMost(kBatchesForLayers), {0.9, 1}));
    for (size_t i = 0; i < ratios.size(); ++i)
      result_.layers[std::ranges::find(parts_.results, shown[i]) - parts_.results.begin()].decibels =
          ratios[i].decibels();
    return absl::OkStatus();
  }

  void NoteDeadTensors(const Calibration& calibration) {
    TensorIds dead;
    for (const ScaleGroup& group : plan_.groups) {
      if (calibration.ranges.at(group.sources.front()).magnitude() == 0) dead.push_back(group.sources.front());
    }
    if (dead.empty()) return;
    const Node* maker = graph_.producer(std::ranges::min(dead));
    result_.notices.push_back(
        absl::StrCat(Count(std::ssize(dead), "tensor"), " held only zeros for all samples, first ",
                     maker == nullptr ? "an input" : "after " + graph_.origins[maker->origin].Describe(),
                     ". Other values will be clipped there; check that the samples are typical"));
  }

  void NoteHurry() {
    if (pace_.hurried().empty()) return;
    result_.notices.push_back(absl::StrCat("--budget cut these short: ", absl::StrJoin(pace_.hurried(), ", "),
                                           ". Another run may give another file"));
  }

  SizedModel model_;
  const Graph& graph_;
  const Options& options_;
  Pace pace_;
  Parts parts_;
  Mix fullest_;
  QuantizationPlan plan_;  // Of the fullest mix.
  SampleSets sets_;
  FloatModel exact_;  // Compiled only if there are samples.
  QuantizedModel result_;
};

}  // namespace

absl::StatusOr<QuantizedModel> Quantize(const SizedModel& imported, const Options& options) {
  HONE_CHECK(imported.regions.size() == 1);
  HONE_ASSIGN_OR_RETURN(SizedModel model, imported.Transformed(PrepareFloatGraph));
  HONE_ASSIGN_OR_RETURN(QuantizedModel result, Job(std::move(model), options).Run());
  if (StateBytes(imported.graph()) > 0) {
    result.notices.emplace_back(
        "an ONNX file keeps nothing between runs, so its recurrent layers start each run from their first state");
  }
  HONE_ASSIGN_OR_RETURN(const std::optional<std::string> advice, AdviseOnNoise(imported, result, options));
  if (advice) result.notices.push_back(*advice);
  return result;
}

}  // namespace hone::quantize
