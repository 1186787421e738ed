#include "src/compiler/program/task_writer.h"

#include "src/kernels/families/products/few_rows.h"
#include "src/kernels/layers/fused_kernel.h"
#include "src/kernels/layers/tied_table.h"
#include "src/kernels/schedule/threads.h"
#include "src/kernels/task/extract.h"

namespace hone {
namespace {

using runtime::Operand;

// Of one run of a convolution's kernel.
Size MacsOf(const KernelSpec& spec) {
  return spec.images().output_pixels() * (Macs(spec.task()) / OutputPixels(spec.task()));
}

}  // namespace

Place RegionParts::PlaceOf(TensorId tensor) const {
  const std::optional<Place>& place = placement.places[tensor];
  HONE_CHECK(place.has_value());
  if (place->space != Operand::kConstants) return *place;
  return {Operand::kConstants, 0, place->offset + constants.Add(graph.constant(place->index)->bytes())};
}

absl::Status TaskWriter::Add(const Node& node, const Layer& layer) {
  HONE_ASSIGN_OR_RETURN(const KernelSpec spec, SpecOf(node, layer));
  layer.products ? AddProducts(node, layer, spec) : AddToChain(node, layer, spec);
  return absl::OkStatus();
}

absl::StatusOr<bool> TaskWriter::AddIfTiedLookup(const Node& node, const CallWork& work, const CallPieces& pieces) {
  constexpr int64_t kSmallestTable = 1 << 16;  // A smaller one is not worth a slower lookup.
  const Array* table = graph_.constant(node.inputs[0]);
  if (table == nullptr || table->size() < kSmallestTable || node.As<op::Gather>()->axis != 0 ||
      region_.placement.views[node.outputs[0]].pixel_stride != 0)
    return false;
  for (const Node& other : graph_.nodes) {
    const auto* conv = other.As<op::Conv>();
    const Array* weights = conv != nullptr && conv->dense ? graph_.constant(other.inputs[1]) : nullptr;
    const std::optional<int64_t> shift = weights == nullptr ? std::nullopt : ShiftFromWeights(*table, *weights);
    const std::optional<Layer> layer = shift ? LayerOf(graph_, other) : std::nullopt;
    if (!shift || !layer) continue;
    HONE_ASSIGN_OR_RETURN(const KernelSpec spec, SpecOf(other, *layer));
    const std::optional<WeightPlaces> places = PlacesOfPackedWeights(*layer, spec);
    if (!places) continue;
    const OpTypes types = {.in = graph_.types(node.inputs), .out = graph_.types(node.outputs)};
    const KernelCode code = MakeTiedLookup(types.in[0], types.in[1], *places, *shift);
    const Place packed = {Operand::kConstants, 0, region_.constants.Add(PackWeights(*layer, spec))};
    region_.routine.AddCall(region_.kernels.AddForOperands(code, types, /*has_open_settings=*/false),
                            {packed, region_.PlaceOf(node.inputs[1]), region_.PlaceOf(node.outputs[0])}, work,
                            {graph_.origins[node.origin].name, Name(node.op)}, pieces);
    return true;
  }
  return false;
}

absl::StatusOr<KernelSpec> TaskWriter::SpecOf(const Node& node, const Layer& layer) const {
  const TaskCall& call = calls_.of_node.at(&node);
  const std::vector<View>& views = region_.placement.views;
  const bool has_residual = call.task.residual_type() != Task::NONE;
  return MakeKernelSpec(call.task, *program_.target.isa, call.plan->schedule, call.values,
                        {.input = views[node.inputs[0]],
                         .output = views[node.outputs[0]],
                         .residual = has_residual ? views[node.inputs[op::Conv::kResidualInput]] : View()},
                        Fusion::Of(layer));
}

CallPieces TaskWriter::PiecesOf(const Node& node) const {
  const TaskCall& call = calls_.of_node.at(&node);
  if (call.images != 1) return {.count = call.images, .are_images = !call.images.known()};
  return {.count = OneUnlessEmpty(graph_.type(node.outputs[0]).shape)};
}

void TaskWriter::AddProducts(const Node& node, const Layer& layer, const KernelSpec& spec) {
  const Task& task = spec.task();
  std::vector<Place> places;
  for (const TensorId input : node.inputs) places.push_back(region_.PlaceOf(input));
  places.insert(places.begin() + kConvOutput, region_.PlaceOf(node.outputs[0]));
  if (node.outputs.size() > 1) places.push_back(region_.PlaceOf(node.outputs[1]));
  CallInfo info = {graph_.origins[node.origin].name,
                   Key(task),
                   IsFloat(task) ? 0 : MacsOf(layer),
                   {Key(task)},
                   spec.plan().algorithm()};
  CallWork work = {MacsOf(layer), MacsWorthAThread(task), calls_.of_node.at(&node).between.threads()};
  const std::optional<products::FewRows> few = products::FewRows::Of(*node.As<op::Products>());
  if (!few || region_.routine.threads() == 1) {
    region_.routine.AddCall(region_.kernels.OfTasks({spec}, places.size()), places, work, info, PiecesOf(node));
    return;
  }

  // Few rows wait for memory, so each multiply-add is worth more of a thread.
  constexpr int64_t kExtraCostOfFewRows = 5;
  work.of_piece *= 1 + few->is_used * kExtraCostOfFewRows;
  places.push_back(region_.routine.AddBuffer(few->groups * few->group_bytes));
  for (const Fusion::Stage stage : {Fusion::kChunks, Fusion::kCombining}) {
    region_.routine.AddCall(region_.kernels.OfTasks({spec.InStage(stage)}, places.size()), places, work, info,
                            PiecesOf(node));
    // Combining is a small part of the work.
    work.worth_a_thread *= products::FewRows::kChunkKeys;
    info = {.layer = info.layer, .kernel = kCombiningKernel};
  }
}

// An operand either has the same bytes for each image, and perhaps some at its end, or is the same for all.
Place TaskWriter::InImages(TensorId tensor, const TaskCall& call) const {
  Place place = region_.PlaceOf(tensor);
  const Size& span = region_.placement.spans[tensor];
  if (span.known() || call.images.known()) return place;
  place.image_bytes = span.terms().back().factor / call.images.terms().back().factor;
  HONE_CHECK((span - call.images * place.image_bytes).known());
  return place;
}

// Fills the halo of an input that the kernel reads in place, or else counts a view that it wanted and did not get.
void TaskWriter::PrepareInputView(const Node& node, const KernelSpec& spec, const Place& input, const Place& weights) {
  const TaskCall& call = calls_.of_node.at(&node);
  const Task& task = call.task;
  const std::string& name = graph_.origins[node.origin].name;
  if (call.plan->ReadsInPlace(task, region_.placement.views[node.inputs[0]])) {
    if (PaddingOf(task) != Halo())
      region_.routine.AddCall(region_.kernels.OfHalo(spec.input()), {input, weights}, {}, {name, kHaloKernel},
                              PiecesOf(node));
  } else if (call.between.copy_input() == 0 && call.plan->WantedInputView(task)) {
    ++program_.tasks[call.choice].without_view;
  }
}

void TaskWriter::AddToChain(const Node& node, const Layer& layer, const KernelSpec& spec) {
  const TaskCall& call = calls_.of_node.at(&node);
  const Task& task = call.task;
  const std::string& name = graph_.origins[node.origin].name;
  const Place input = InImages(node.inputs[0], call);
  const std::string packed = PackWeights(layer, spec);
  const Place weights = {Operand::kConstants, 0, region_.constants.Add(packed)};
  if (!call.has_open_extents) PrepareInputView(node, spec, input, weights);

  if (!call.joins_previous) chain_ = {.input = input};
  chain_.members.push_back(spec);
  chain_.own_operands.push_back(weights);
  if (layer.weights_arrive)
    chain_.own_operands.insert(chain_.own_operands.end(),
                               {region_.PlaceOf(node.inputs[1]), region_.PlaceOf(node.inputs[2])});
  // A constant bias is among the packed weights.
  for (const TensorId later : std::span(node.inputs).subspan(op::Conv::kResidualInput))
    chain_.own_operands.push_back(InImages(later, call));
  const char* separator = call.joins_previous ? " + " : "";
  absl::StrAppend(&chain_.info.layer, separator, name);
  absl::StrAppend(&chain_.info.kernel, separator, Key(task));
  absl::StrAppend(&chain_.info.algorithm, separator, call.plan->algorithm());
  chain_.info.tasks.push_back(Key(task));
  chain_.info.origins.push_back(node.origin);
  chain_.info.weight_bytes += std::ssize(packed);
  chain_.info.macs += IsFloat(task) ? 0 : MacsOf(spec);
  if (!call.joins_next) FinishChain(node);
}

void TaskWriter::FinishChain(const Node& last) {
  const TaskCall& call = calls_.of_node.at(&last);
  const bool fused = chain_.members.size() > 1;
  std::vector<Place> places = {chain_.input};
  places.insert(places.end(), chain_.own_operands.begin(), chain_.own_operands.end());
  places.insert(places.begin() + (fused ? kFusedOutput : int{kConvOutput}), InImages(last.outputs[0], call));
  const Task& first = chain_.members[0].task();
  const Between& between = call.between;
  BandOptions bands;
  if (fused) {
    bands.threads = region_.routine.threads();
    if (between.threads() != 0) bands.threads = std::min(bands.threads, static_cast<int>(between.threads()));
    if (between.band_kb() != 0) bands.band_bytes = int64_t{between.band_kb()} << 10;
  }
  // A fused kernel has a unit for each thread.
  const CallWork work = {MacsOf(chain_.members[0]), fused ? 1 : MacsWorthAThread(first), between.threads()};
  const int kernel = region_.kernels.OfTasks(chain_.members, places.size(), bands);
  region_.routine.AddCall(kernel, places, work, chain_.info, PiecesOf(last));
}

}  // namespace hone
