#include "src/compiler/program/task_writer.h"

#include "src/kernels/layers/fused_kernel.h"
#include "src/kernels/schedule/threads.h"

namespace hone {
namespace {

using runtime::Number;
using runtime::Operand;

Size MacsOf(const ProductsSizes& sizes) {
  Size of_row = 0;
  for (const ProductsSizes::Product& product : sizes.products) of_row = of_row + product.depth * product.columns;
  return ProductOf(sizes.batch) * sizes.rows * of_row;
}

}  // namespace

Place RegionParts::PlaceOf(TensorId tensor) const {
  const std::optional<Place>& place = placement.places[tensor];
  HONE_CHECK(place.has_value());
  if (place->space != Operand::kConstants) return *place;
  return {Operand::kConstants, 0, place->offset + constants.Add(sized.graph().constant(place->index)->bytes())};
}

absl::Status TaskWriter::Add(const Node& node, const Layer& layer) {
  const TaskCall& call = calls_.of_node.at(&node);
  std::vector<PlannedPiece> pieces = call.larger;
  pieces.push_back({call.task, call.plan});
  if (layer.products) return AddProducts(node, layer, pieces);

  weights_.clear();
  NumberTable& numbers = region_.routine.numbers();
  const Number items = numbers.Of(call.items);
  Number rest = items;
  for (const PlannedPiece& piece : pieces) {
    const Number count = numbers.Divide(rest, piece.items);
    CallPieces share = {count, numbers.Subtract(items, rest), piece.items};
    if (pieces.size() == 1 && !call.items.known() && layer.conv.unrolled_axis == 0) share.images = call.items;
    HONE_RETURN_IF_ERROR(AddPiece(node, layer, piece, share));
    rest = numbers.Subtract(rest, numbers.Multiply(count, piece.items));
  }
  return absl::OkStatus();
}

absl::StatusOr<KernelSpec> TaskWriter::SpecOf(const Node& node, const PlannedPiece& piece, const Fusion& fusion) const {
  const std::vector<View>& views = region_.placement.views;
  const bool has_residual = piece.task.residual_type() != Task::NONE;
  return MakeKernelSpec(piece.task, *program_.target.isa, piece.plan->schedule, calls_.of_node.at(&node).values,
                        {.input = views[node.inputs[0]],
                         .output = views[node.outputs[0]],
                         .residual = has_residual ? views[node.inputs[op::Conv::kResidualInput]] : View()},
                        fusion);
}

absl::Status TaskWriter::AddProducts(const Node& node, const Layer& layer, const std::vector<PlannedPiece>& pieces) {
  const auto fit = [&](const ProductsSizes::Field& field) {
    return region_.sized.Setting(node, [&](const Op& op) { return field(std::get<op::Products>(op)); });
  };
  Fusion fusion = Fusion::Of(layer);
  fusion.sizes = ProductsSizes::Of(*node.As<op::Products>(), fit, region_.sized.grid());
  const Size macs = MacsOf(fusion.sizes);
  std::vector<Place> places;
  for (const TensorId input : node.inputs) places.push_back(region_.PlaceOf(input));
  places.insert(places.begin() + kConvOutput, region_.PlaceOf(node.outputs[0]));

  NumberTable& numbers = region_.routine.numbers();
  const Number items = numbers.Of(calls_.of_node.at(&node).items);
  Number is_done = 0;
  for (const PlannedPiece& piece : pieces) {
    HONE_ASSIGN_OR_RETURN(const KernelSpec spec, SpecOf(node, piece, fusion));
    const int kernel = region_.kernels.OfTasks({spec}, places.size());
    if (fusion.sizes.is_open && program_.kernels[kernel].scratch_bytes > kMaxTensorBytes)
      return RangeError(graph_.origins[node.origin], "its scratch memory would exceed 2 GiB at the largest size");
    const Number reaches = numbers.Min(numbers.Divide(items, piece.items), 1);
    const CallInfo info = {graph_.origins[node.origin].name,
                           Key(piece.task),
                           IsFloat(piece.task) ? 0 : macs,
                           {Key(piece.task)},
                           piece.plan->algorithm()};
    region_.routine.AddCall(kernel, places,
                            {macs, MacsWorthAThread(piece.task), calls_.of_node.at(&node).between.threads()}, info,
                            {.count = numbers.Subtract(reaches, is_done)});
    is_done = reaches;
  }
  return absl::OkStatus();
}

Place TaskWriter::WeightsOf(const Layer& layer, const KernelSpec& spec) {
  const std::optional<IntList> layout = spec.plan().WeightLayout();
  if (layout && weights_.contains(*layout)) return weights_.at(*layout);
  Place place = {Operand::kConstants, 0, region_.constants.Add(PackWeights(layer, spec))};
  if (layout) weights_.emplace(*layout, place);
  return place;
}

// An operand either has the same bytes for each item, and perhaps some at its end, or is the same for all.
Place TaskWriter::InItems(TensorId tensor, const Size& items) const {
  Place place = region_.PlaceOf(tensor);
  const Size& span = region_.placement.spans[tensor];
  if (span.known()) return place;
  HONE_CHECK(!items.known());
  place.item_bytes = span.terms().back().factor / items.terms().back().factor;
  HONE_CHECK((span - items * place.item_bytes).known());
  return place;
}

absl::Status TaskWriter::AddPiece(const Node& node, const Layer& layer, const PlannedPiece& piece,
                                  const CallPieces& share) {
  const TaskCall& call = calls_.of_node.at(&node);
  const Task& task = piece.task;
  const std::string& name = graph_.origins[node.origin].name;
  HONE_ASSIGN_OR_RETURN(const KernelSpec spec, SpecOf(node, piece, Fusion::Of(layer)));
  const Place input = InItems(node.inputs[0], call.items);
  const Place weights = WeightsOf(layer, spec);
  if (piece.plan->ReadsInPlace(task, region_.placement.views[node.inputs[0]])) {
    if (PaddingOf(task) != Halo())
      region_.routine.AddCall(region_.kernels.OfHalo(spec.input()), {input, weights}, {}, {name, kHaloKernel}, share);
  } else if (piece.items == 1 && call.between.copy_input() == 0 && piece.plan->WantedInputView(task)) {
    ++program_.tasks[call.choice].without_view;
  }

  if (!call.joins_previous) chain_ = {.input = input};
  chain_.members.push_back(spec);
  chain_.own_operands.push_back(weights);
  // A bias is among the packed weights.
  for (const TensorId later : std::span(node.inputs).subspan(op::Conv::kResidualInput))
    chain_.own_operands.push_back(InItems(later, call.items));
  const char* separator = call.joins_previous ? " + " : "";
  absl::StrAppend(&chain_.info.layer, separator, name);
  absl::StrAppend(&chain_.info.kernel, separator, Key(task));
  absl::StrAppend(&chain_.info.algorithm, separator, piece.plan->algorithm());
  chain_.info.tasks.push_back(Key(task));
  chain_.info.origins.push_back(node.origin);
  chain_.info.macs = chain_.info.macs + (IsFloat(task) ? 0 : Macs(task));
  if (!call.joins_next) FinishChain(call, InItems(node.outputs[0], call.items), share);
  return absl::OkStatus();
}

void TaskWriter::FinishChain(const TaskCall& last, const Place& output, const CallPieces& share) {
  const bool fused = chain_.members.size() > 1;
  std::vector<Place> places = {chain_.input};
  places.insert(places.end(), chain_.own_operands.begin(), chain_.own_operands.end());
  places.insert(places.begin() + (fused ? kFusedOutput : int{kConvOutput}), output);
  const Task& first = chain_.members[0].task();
  const Between& between = last.between;
  BandOptions bands;
  if (fused) {
    bands.threads = region_.routine.threads();
    if (between.threads() != 0) bands.threads = std::min(bands.threads, static_cast<int>(between.threads()));
    if (between.band_kb() != 0) bands.band_bytes = int64_t{between.band_kb()} << 10;
  }
  // A fused kernel has a unit for each thread.
  const CallWork work = {Macs(first), fused ? 1 : MacsWorthAThread(first), between.threads()};
  const int kernel = region_.kernels.OfTasks(chain_.members, places.size(), bands);
  region_.routine.AddCall(kernel, places, work, chain_.info, share);
}

}  // namespace hone
