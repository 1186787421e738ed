#include "cli/driver/layer_inputs.h"

#include <ranges>
#include "cli/driver/traffic.h"
#include "src/base/statistics.h"
#include "src/compiler/library/loaded_model.h"
#include "src/kernels/cpu/cpus.h"
#include "src/model/graph/nesting.h"
#include "src/model/passes/passes.h"

namespace hone::driver {
namespace {

using Samples = std::vector<std::vector<std::string>>;
// Each layer's shares, by the user's name for it.
using SharesOfLayers = std::map<std::string, std::vector<double>>;

// A layer's share hardly changes from one sample to the next.
constexpr size_t kMostSamples = 8;

// The user's names of the integer conv and dense layers that read each tensor.
using Readers = std::map<TensorId, std::vector<std::string>>;

Readers FindLayerInputs(const Graph& graph) {
  Readers readers;
  for (const Node& node : graph.nodes) {
    const std::optional<Layer> layer = LayerOf(graph, node);
    if (layer && layer->conv.integer) readers[node.inputs[0]].push_back(graph.origins[node.origin].name);
  }
  return readers;
}

absl::StatusOr<SharesOfLayers> MeasureLayers(const SizedModel& imported, const Samples& samples) {
  HONE_RETURN_IF_ERROR(CheckAllSupported(imported.graph()));
  HONE_ASSIGN_OR_RETURN(const std::vector<Target> here, ResolveCpus("native"));
  HONE_ASSIGN_OR_RETURN(SizedModel model, OptimizeModel(imported, here.front().activations()));
  // Regions may differ in their layers, so each gets a library of its own, when a sample first needs it.
  std::map<const Graph*, std::pair<LoadedModel, Readers>> libraries;
  SharesOfLayers shares;
  for (const std::vector<std::string>& sample : samples) {
    HONE_ASSIGN_OR_RETURN(const GivenArrays given, ReadArrays(sample));
    HONE_ASSIGN_OR_RETURN(const std::vector<Array> inputs, InputsFrom(given, model));
    std::vector<Shape> shapes(inputs.size());
    std::ranges::transform(inputs, shapes.begin(), &Array::shape);
    HONE_ASSIGN_OR_RETURN(const IntList sizes, model.SizesOfInputs(shapes));
    const Graph& region = model.RegionAt(sizes);
    if (!libraries.contains(&region)) {
      const Readers layers = FindLayerInputs(region);
      if (layers.empty()) break;
      const auto read = std::views::keys(layers);
      SizedModel exposed = model;
      exposed.regions = {WithObservers(region, {read.begin(), read.end()})};
      const BuildOptions options = {.targets = here};
      HONE_ASSIGN_OR_RETURN(BuildPlan plan, PlanOptimizedBuild(std::move(exposed), ScheduleBook(), options));
      HONE_ASSIGN_OR_RETURN(LoadedModel loaded, LoadedModel::Load(std::move(plan), options.object));
      libraries.try_emplace(&region, std::move(loaded), layers);
    }
    auto& [library, layers] = libraries.at(&region);
    HONE_RETURN_IF_ERROR(library.Run(inputs).status());
    for (const auto& [tensor, names] : layers) {
      for (const Array& seen : library.TakeObserved(tensor)) {
        for (size_t i = 0; i < names.size() && seen.size() > 0; ++i) shares[names[i]].push_back(ShareOfOutliers(seen));
      }
    }
  }
  return shares;
}

// A task's layers take one schedule, which suits most of them if it suits the median. Keys differ between
// architectures, and a farm may have both.
absl::Status AddTasks(const SizedModel& imported, const SharesOfLayers& shares, OutliersOfTasks& outliers) {
  for (const Architecture architecture : {Architecture::kX86, Architecture::kArm}) {
    HONE_ASSIGN_OR_RETURN(const SizedModel model, OptimizeModel(imported, PortableTarget(architecture).activations()));
    for (const TaskUses& uses : ExtractTasks(model)) {
      if (IsFloat(uses.task) || IsProducts(uses.task) || HasShortDepthwiseKernel(uses.task)) continue;
      std::vector<double> all;
      for (const std::string& layer : uses.layers) {
        if (const auto found = shares.find(layer); found != shares.end())
          all.insert(all.end(), found->second.begin(), found->second.end());
      }
      if (!all.empty()) outliers.emplace(uses.key, ClassifyOutliers(Median(all)));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<OutliersOfTasks> MeasureOutliers(const ModelFiles& models, const std::vector<std::string>& arguments,
                                                const Callbacks& callbacks) {
  HONE_ASSIGN_OR_RETURN(Samples all, ListSamples(arguments));
  std::ranges::sort(all);  // A folder lists its files in any order.
  Samples samples(std::min(all.size(), kMostSamples));
  for (size_t i = 0; i < samples.size(); ++i) samples[i] = all[i * all.size() / samples.size()];
  OutliersOfTasks outliers;
  if (samples.empty()) return outliers;

  for (const std::string& path : models.paths) {
    HONE_ASSIGN_OR_RETURN(const ImportedModel model, ImportModelFile(path, models.import_options()));
    const absl::StatusOr<SharesOfLayers> shares = MeasureLayers(model.sized, samples);
    if (!shares.ok()) {
      callbacks.notice(absl::StrCat(path, ": trials take the values of a usual model, since this one does not run on ",
                                    "the samples: ", shares.status().message()));
    } else if (!shares->empty()) {
      HONE_RETURN_IF_ERROR(AddTasks(model.sized, *shares, outliers));
    }
  }
  return outliers;
}

}  // namespace hone::driver
