// The methods of RegionWriter for branches and loops.
#include <algorithm>

#include "src/compiler/program/region_writer.h"
#include "src/model/graph/junctions.h"

namespace hone {
namespace {

// Each turn has the next slice of a sequence, or of a stack.
Place AtEachTurn(Place whole, const TensorType& slice) {
  whole.step = slice.bytes();
  return whole;
}

}  // namespace

void RegionWriter::SetCondition(TensorId condition, const std::string& layer) {
  constexpr auto kOffset = static_cast<int64_t>(offsetof(runtime::Report, condition));
  CopyLike(condition, PlaceOf(condition), {runtime::Operand::kReport, 0, kOffset}, layer);
}

// The symbols keep their old values until the next checks take the new ones in.
void RegionWriter::ReportSizes(const Node& node, std::span<const TensorId> arriving, const std::string& layer) {
  const SizeList values = DefinedBy(*JunctionOf(node.op), graph_.types({arriving.begin(), arriving.end()}));
  if (values.empty()) return;
  const op::Sizes sizes = {DType::kInt64, {std::ssize(values)}, values};
  routine_.AddCall(kernels_.OfOperator(sizes, {.out = {{sizes.dtype, sizes.shape}}, .strides = {{1}}}).value_or(0),
                   {PlaceOfSymbol(SymbolsDefinedBy(node).front())}, {}, {layer, Name(sizes)});
}

absl::Status RegionWriter::AddBranch(const Node& node, const std::string& layer) {
  SetCondition(node.inputs[0], layer);
  for (size_t which = 0; which < 2; ++which) {
    which == 0 ? routine_.BeginBranch() : routine_.BeginOtherBranch();
    routine_.AddChecks(nesting_.DueOnEntering(node.bodies[which].number));
    HONE_RETURN_IF_ERROR(AddNodesOf(node.bodies[which].number));
    routine_.set_origins({node.origin});
    const auto results = std::span(node.inputs).subspan(1 + which * node.outputs.size(), node.outputs.size());
    ReportSizes(node, results, layer);
    routine_.AddChecks(nesting_.DueAfter(node), SymbolsDefinedBy(node));
    for (size_t i = 0; i < results.size(); ++i)
      CopyLike(results[i], PlaceOf(results[i]), PlaceOf(node.outputs[i]), layer);
  }
  routine_.EndBranch();
  return absl::OkStatus();
}

// Makes these the carried values of the next turn. One that lies in a carried value's bytes, as when two are swapped,
// is put aside first.
void RegionWriter::HandOn(const Node& node, std::span<const TensorId> values, const std::string& layer) {
  const op::Loop& loop = *node.As<op::Loop>();
  const auto carried = std::span(node.bodies[0].parameters).subspan(loop.slices.size());
  std::vector<Place> sources;
  for (size_t i = 0; i < values.size(); ++i) {
    const Place place = PlaceOf(values[i]);
    const auto holds_it = [&](TensorId parameter) {
      return place.space == runtime::Operand::kWorkspace && place.index == PlaceOf(parameter).index;
    };
    const bool is_in_the_way = place != PlaceOf(carried[i]) && std::ranges::any_of(carried, holds_it);
    sources.push_back(is_in_the_way ? routine_.AddBuffer(placement_.spans[values[i]]) : place);
    CopyLike(values[i], place, sources.back(), layer);
  }
  for (size_t i = 0; i < values.size(); ++i) CopyLike(values[i], sources[i], PlaceOf(carried[i]), layer);
  ReportSizes(node, values, layer);
  if (loop.is_conditional) SetCondition(carried[0], layer);
}

absl::Status RegionWriter::AddLoop(const Node& node, const std::string& layer) {
  const op::Loop& loop = *node.As<op::Loop>();
  const Body& body = node.bodies[0];
  const size_t carried = loop.carried.types.size();
  program_.has_open_ended_loop |= loop.is_open_ended();
  for (const TensorId stack : std::span(node.outputs).subspan(carried))
    routine_.CheckRoomAt(PlaceOf(stack), placement_.spans[stack]);
  HandOn(node, std::span(node.inputs).subspan(loop.first_carried(), carried), layer);

  routine_.BeginLoop(loop);
  routine_.AddChecks(nesting_.DueOnEntering(body.number), SymbolsDefinedBy(node));
  for (size_t i = 0; i < loop.slices.size(); ++i) {
    const TensorId slice = body.parameters[i];
    CopyLike(slice, AtEachTurn(PlaceOf(node.inputs[i]), graph_.type(slice)), PlaceOf(slice), layer);
  }
  HONE_RETURN_IF_ERROR(AddNodesOf(body.number));
  routine_.set_origins({node.origin});
  for (size_t i = carried; i < node.outputs.size(); ++i) {
    const TensorId result = node.inputs[loop.first_next() + i];
    Copy(result, PlaceOf(result), AtEachTurn(PlaceOf(node.outputs[i]), graph_.type(result)), StridesIn(result), layer);
  }
  HandOn(node, std::span(node.inputs).subspan(loop.first_next(), carried), layer);
  std::vector<Place> places;
  for (const TensorId id : std::span(body.parameters).subspan(loop.slices.size())) places.push_back(PlaceOf(id));
  routine_.EndLoop(places);

  routine_.AddChecks(nesting_.DueAfter(node), SymbolsDefinedBy(node));
  for (size_t i = 0; i < carried; ++i) CopyLike(node.outputs[i], places[i], PlaceOf(node.outputs[i]), layer);
  return absl::OkStatus();
}

}  // namespace hone
