#include "src/quantize/quantize.h"

#include "src/base/arithmetic.h"
#include "src/base/text.h"
#include "src/model/import/import.h"
#include "src/quantize/advice.h"
#include "src/quantize/onnx/export.h"
#include "src/quantize/prepare.h"
#include "src/quantize/samples/labels.h"

namespace hone::quantize {
namespace {

class Job {
 public:
  Job(const SizedModel& model, QuantizationPlan plan, const Options& options)
      : model_(model), graph_(model.graph()), plan_(std::move(plan)), options_(options) {
    for (const PlannedLayer& layer : plan_.layers) {
      layer_results_.push_back(layer.result);
      result_.layers.push_back({graph_.origins[layer.node->origin], layer.integer, layer.node->As<op::Conv>()->dense});
    }
    result_.float_nodes = plan_.float_nodes;
  }

  absl::StatusOr<QuantizedModel> Run() {
    // Whatever can be refused is, before the samples are worked through.
    HONE_RETURN_IF_ERROR(ExportOnnx(model_, {}, {}).status());
    HONE_RETURN_IF_ERROR(FindSamples());
    HONE_RETURN_IF_ERROR(FindLabels());
    HONE_RETURN_IF_ERROR(CompileFloatModel());
    HONE_ASSIGN_OR_RETURN(const Activations activations, ScaleActivations());
    const RoundedLayers layers = RoundLayers(activations);
    HONE_ASSIGN_OR_RETURN(result_.file, ExportOnnx(model_, activations, layers));
    if (!test_ || !exact_) return std::move(result_);

    // From a file, so that the report is on what other runtimes will read.
    HONE_ASSIGN_OR_RETURN(const std::string with_layers, ExportOnnx(model_, activations, layers, layer_results_));
    ImportOptions same_axes = {.allow_other_shapes = true};
    for (const OpenAxis& axis : model_.axes) same_axes.sizes.dims[axis.name] = axis.sizes;
    HONE_ASSIGN_OR_RETURN(const ImportedModel read_back, ImportModel(with_layers, ".", same_axes));
    HONE_ASSIGN_OR_RETURN(Probe rounded, Probe::Compile(read_back.sized, {}, options_.threads));
    HONE_ASSIGN_OR_RETURN(result_.quality, MeasureQuality(graph_, layer_results_, *exact_, rounded, *test_, labels_,
                                                          Counting("comparing")));
    NoteOutputsThatAreNoNumbers(result_.quality.value_or(Quality()));
    if (std::optional<std::string> advice = AdviseOnNoise(result_, options_)) result_.notices.push_back(*advice);
    return std::move(result_);
  }

 private:
  RoundedLayers RoundLayers(const Activations& activations) const {
    RoundedLayers layers;
    for (const auto& [node, result, integer] : plan_.layers) {
      if (!integer) continue;
      const Array& weights = *graph_.constant(node->inputs[1]);
      const Array& bias = *graph_.constant(node->inputs[2]);
      if (activations.dynamic) {
        layers[node] = RoundWeightsAlone(weights, options_.weights);
      } else if (options_.weights.block != 0 && node->As<op::Conv>()->dense) {
        layers[node] = RoundBlocks(weights, bias, options_.weights);
      } else {
        layers[node] = RoundWeights(weights, bias, activations.scales.at(node->inputs[0]).scale(), options_.weights);
      }
    }
    for (const Node* node : plan_.tables) layers[node] = RoundWeightsAlone(*graph_.constant(node->inputs[0]), {});
    return layers;
  }

  absl::StatusOr<Samples> Find(const std::filesystem::path& path, int64_t most) {
    SampleOptions options = options_.samples;
    options.most = most;
    HONE_ASSIGN_OR_RETURN(Samples samples, Samples::Find(path, model_, options));
    if (samples.skipped() > 0)
      result_.notices.push_back(absl::StrCat(path.string(), ": left out ", Count(samples.skipped(), "file"), " that ",
                                             samples.skipped() == 1 ? "is" : "are",
                                             " hidden, or neither array nor picture"));
    return samples;
  }

  absl::Status FindSamples() {
    if (options_.data) {
      HONE_ASSIGN_OR_RETURN(data_, Find(*options_.data, options_.samples.most));
    } else if (PassesOf(options_.method) > 0) {
      return Invalid(
          "this method needs samples: give --data, or use --method dynamic for a transformer, or --method global, "
          "which is less exact");
    }
    test_ = data_;
    if (options_.test_data) {
      HONE_ASSIGN_OR_RETURN(test_, Find(*options_.test_data, INT64_MAX));
    }
    result_.calibration_samples = data_ && PassesOf(options_.method) > 0 ? data_->count() : 0;
    samples_in_all_ = PassesOf(options_.method) * result_.calibration_samples + (test_ ? test_->count() : 0);
    return absl::OkStatus();
  }

  absl::Status FindLabels() {
    if (!options_.labels) return absl::OkStatus();
    if (!test_) return Invalid("--labels needs --data or --test-data");
    HONE_ASSIGN_OR_RETURN(labels_, ReadLabels(*options_.labels));
    const bool cut_short = !options_.test_data && test_->count() == options_.samples.most;
    if (std::ssize(labels_) < test_->count() || (std::ssize(labels_) > test_->count() && !cut_short))
      return Invalid(options_.labels->string(), " has ", Count(std::ssize(labels_), "label"), " for ",
                     Count(test_->count(), "sample"));
    const int64_t classes = ClassesOf(graph_, test_->batch_size());
    if (classes == 0)
      return Invalid("--labels needs a model whose first output is a list of scores, and this one's is ",
                     ToString(graph_.type(graph_.outputs[0].tensor)));
    const auto bad = std::ranges::find_if(labels_, [&](int64_t label) { return label < 0 || label >= classes; });
    return bad == labels_.end() ? absl::OkStatus()
                                : Invalid(options_.labels->string(), " has the label ", *bad,
                                          ", and the model's classes are 0 to ", classes - 1);
  }

  absl::Status CompileFloatModel() {
    if (!test_) return absl::OkStatus();
    TensorIds inner = layer_results_;
    for (const ScaleGroup& group : plan_.groups) inner.insert(inner.end(), group.sources.begin(), group.sources.end());
    HONE_ASSIGN_OR_RETURN(exact_, Probe::Compile(model_, inner, options_.threads));
    return absl::OkStatus();
  }

  absl::StatusOr<Activations> ScaleActivations() {
    if (options_.method == Method::kDynamic) return Activations{.dynamic = true};
    const bool global = options_.method == Method::kGlobal || !data_ || !exact_;
    HONE_ASSIGN_OR_RETURN(const std::vector<Range> ranges,
                          global ? GlobalRanges(graph_, plan_.groups, options_.global_bound)
                                 : Calibrate(graph_, plan_.groups, *exact_, *data_, options_.method,
                                             options_.percentile, Counting("calibrating")));
    Activations activations = {options_.activations};
    std::vector<TensorId> dead;
    for (size_t i = 0; i < ranges.size(); ++i) {
      for (const TensorId id : plan_.groups[i].members)
        activations.scales[id] = ActivationScale(ranges[i], activations.dtype);
      if (ranges[i].magnitude() == 0) dead.push_back(plan_.groups[i].sources.front());
    }
    if (dead.empty()) return activations;
    const Node* maker = graph_.producer(std::ranges::min(dead));
    result_.notices.push_back(
        absl::StrCat(Count(std::ssize(dead), "tensor"), " held only zeros for all samples, first ",
                     maker == nullptr ? "an input" : "after " + graph_.origins[maker->origin].Describe(),
                     ". Other values will be clipped there; check that the samples are typical"));
    return activations;
  }

  void NoteOutputsThatAreNoNumbers(const Quality& quality) {
    for (size_t i = 0; i < quality.outputs.size(); ++i) {
      if (quality.outputs[i].is_finite()) continue;
      result_.notices.push_back(absl::StrCat("output '", graph_.outputs[i].name,
                                             "' has a NaN or an infinity where the float model has none, as when a "
                                             "divisor is rounded to 0. Give --keep-float the layer before it"));
    }
  }

  OnSamples Counting(const char* stage) {
    return [this, stage](int64_t count) {
      return options_.on_progress(stage, Ratio(samples_done_ += count, samples_in_all_));
    };
  }

  const SizedModel& model_;
  const Graph& graph_;
  QuantizationPlan plan_;
  const Options& options_;
  TensorIds layer_results_;
  std::optional<Samples> data_;
  std::optional<Samples> test_;
  std::vector<int64_t> labels_;
  std::optional<Probe> exact_;
  int64_t samples_in_all_ = 0;
  int64_t samples_done_ = 0;
  QuantizedModel result_;
};

}  // namespace

absl::StatusOr<QuantizedModel> Quantize(const SizedModel& imported, const Options& options) {
  HONE_CHECK(imported.regions.size() == 1);
  HONE_ASSIGN_OR_RETURN(const SizedModel model, imported.Transformed(PrepareFloatGraph));
  const Graph& graph = model.graph();
  HONE_ASSIGN_OR_RETURN(QuantizationPlan plan, options.method == Method::kDynamic
                                                   ? PlanDynamicQuantization(graph, options.keep_float)
                                                   : PlanQuantization(graph, options.keep_float));
  return Job(model, std::move(plan), options).Run();
}

}  // namespace hone::quantize
