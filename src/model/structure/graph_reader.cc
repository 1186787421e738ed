#include "src/model/structure/graph_reader.h"

#include "src/model/structure/operators.h"

namespace hone::structure {
namespace {

// What one turn hands to the next has the type that it began with.
bool Agree(const Graph& graph, const Node& start, const Node& end) {
  const op::LoopStart& loop = *start.As<op::LoopStart>();
  const TensorIds first(start.inputs.begin() + loop.sequences, start.inputs.end());
  const TensorIds next(end.inputs.begin() + 2, end.inputs.end());
  return end.As<op::LoopEnd>()->turns == loop.turns && graph.producer(end.inputs[0]) == &start &&
         graph.types(first) == graph.types(next);
}

absl::Status CheckLoops(const Graph& graph) {
  const absl::Status malformed = Invalid("a loop is malformed");
  const Node* start = nullptr;
  for (const Node& node : graph.nodes) {
    if (node.As<op::LoopStart>() && std::exchange(start, &node) != nullptr) return malformed;
    if (node.As<op::DefineSize>() && start != nullptr) return malformed;
    if (!node.As<op::LoopEnd>()) continue;
    if (start == nullptr || !Agree(graph, *start, node)) return malformed;
    start = nullptr;
  }
  return start == nullptr ? absl::OkStatus() : malformed;
}

// No claim about it is taken for granted, so a run checks each.
Size UnknownValueOf(int symbol) {
  return Size::Symbol(symbol, {-kUnbounded, kUnbounded}, absl::StrCat("size", symbol));
}

class GraphReader {
 public:
  GraphReader(const v1::ModelStructure::Graph& written, const std::vector<Array>& constants)
      : written_(written), constants_(constants) {}

  absl::StatusOr<Graph> Read(int origin_count) {
    for (int origin = 0; origin < origin_count; ++origin) graph_.origins.push_back({absl::StrCat(origin)});
    HONE_RETURN_IF_ERROR(ReadSymbols());
    for (const v1::ModelStructure::Input& input : written_.inputs()) HONE_RETURN_IF_ERROR(AddInput(input));
    KeepNeeds(/*origin=*/0);
    for (const v1::ModelStructure::Node& node : written_.nodes()) HONE_RETURN_IF_ERROR(AddNode(node));
    for (const int32_t output : written_.outputs()) {
      HONE_ASSIGN_OR_RETURN(graph_.outputs.emplace_back().tensor, TensorNumbered(output));
    }
    HONE_RETURN_IF_ERROR(
        RequireInRange(next_symbol_ == kMaxOpenAxes + written_.defined_size(), "the number of defined sizes"));
    HONE_RETURN_IF_ERROR(CheckLoops(graph_));
    return std::move(graph_);
  }

 private:
  absl::Status RequireRange(int symbol, const SizeRange& range) {
    return needs_.Add(Within(UnknownValueOf(symbol), range.least, range.most), "a size is out of its range");
  }

  absl::Status ReadSymbols() {
    OpenSizes& symbols = graph_.sizes;
    for (const v1::SizeRange& range : written_.axes())
      symbols.axes.push_back(Size::Symbol(static_cast<int>(symbols.axes.size()), ReadRange(range),
                                          absl::StrCat("size", symbols.axes.size())));
    for (const v1::SizeRange& range : written_.defined()) {
      const int number = kMaxOpenAxes + static_cast<int>(symbols.defined.size());
      HONE_RETURN_IF_ERROR(RequireInRange(
          number < kMaxSymbols && range.least() >= -kUnbounded && range.least() <= range.most(), "a defined size"));
      symbols.defined.push_back(Size::Symbol(number, ReadRange(range), absl::StrCat("size", number)));
      HONE_RETURN_IF_ERROR(RequireRange(number, ReadRange(range)));
    }
    for (const v1::SizeAtom& atom : written_.atoms()) {
      HONE_RETURN_IF_ERROR(RequireInRange(sizes_.AddAtom(atom).has_value(), "a size"));
      if (atom.kind() != v1::SizeAtom::SYMBOL) continue;
      const int end = atom.number() < kMaxOpenAxes ? written_.axes_size() : kMaxOpenAxes + written_.defined_size();
      HONE_RETURN_IF_ERROR(RequireInRange(atom.number() < end, "a symbol"));
      HONE_RETURN_IF_ERROR(RequireRange(atom.number(), ReadRange(atom.range())));
    }
    return absl::OkStatus();
  }

  absl::Status AddInput(const v1::ModelStructure::Input& input) {
    HONE_RETURN_IF_ERROR(RequireInRange(
        v1::Operator::ElementType_IsValid(input.element()) && input.open_axes_size() == input.shape_size(),
        "an input"));
    TensorType type = {static_cast<DType>(input.element())};
    for (const int32_t open : input.open_axes()) {
      const std::optional<Size> size = sizes_.Read(input.shape(static_cast<int>(type.rank())));
      HONE_RETURN_IF_ERROR(RequireInRange(
          size && !size->depends_on_data() && (open == -1 ? size->known() : open >= 0 && open < written_.axes_size()),
          "the shape of an input"));
      type.shape.push_back(size.value_or(0));
      if (open >= 0)
        HONE_RETURN_IF_ERROR(needs_.Add(Same(UnknownValueOf(open), type.shape.back()), "the inputs' sizes disagree"));
    }
    HONE_RETURN_IF_ERROR(CheckLimits(type));
    HONE_RETURN_IF_ERROR(needs_.Add(WithinLimit(type), "an input", kTooLarge));
    graph_.inputs.push_back({.tensor = numbered_.emplace_back(AddTensor({.type = type})),
                             .open_axes = {input.open_axes().begin(), input.open_axes().end()}});
    return absl::OkStatus();
  }

  TensorId AddTensor(Tensor tensor) {
    graph_.tensors.push_back(std::move(tensor));
    return static_cast<TensorId>(graph_.tensors.size() - 1);
  }

  absl::StatusOr<TensorId> TensorNumbered(int32_t number) {
    HONE_RETURN_IF_ERROR(
        RequireInRange(number < std::ssize(numbered_) && ~number < std::ssize(constants_), "a tensor"));
    return number >= 0 ? numbered_[number]
                       : AddTensor({.type = constants_[~number].type(), .constant = constants_[~number]});
  }

  void KeepNeeds(int origin) {
    for (Requirement& requirement : needs_.Take()) {
      requirement.origin = origin;
      graph_.sizes.Require(std::move(requirement));
    }
  }

  // Symbols are defined in the order of their numbers, and before they are used.
  bool TakesSymbolsInOrder(Op op) {
    const auto* define = std::get_if<op::DefineSize>(&op);
    if (define != nullptr) return define->symbol == next_symbol_++;
    return std::ranges::all_of(SizesIn(op), [&](const Size* size) { return size->last_symbol() < next_symbol_; });
  }

  absl::Status AddNode(const v1::ModelStructure::Node& entry) {
    HONE_RETURN_IF_ERROR(RequireInRange(entry.op() >= 0 && entry.op() < written_.operators_size(), "an operator"));
    HONE_RETURN_IF_ERROR(
        RequireInRange(entry.origin() >= 0 && entry.origin() < std::ssize(graph_.origins), "an origin"));
    Node node = {.origin = entry.origin()};
    HONE_ASSIGN_OR_RETURN(node.op, ReadOperator(written_.operators(entry.op()), sizes_));
    HONE_RETURN_IF_ERROR(RequireInRange(TakesSymbolsInOrder(node.op), "a symbol"));
    for (const int32_t input : entry.inputs()) {
      HONE_ASSIGN_OR_RETURN(node.inputs.emplace_back(), TensorNumbered(input));
    }
    HONE_ASSIGN_OR_RETURN(const std::vector<TensorType> types, InferTypes(node.op, graph_.types(node.inputs), needs_));
    KeepNeeds(node.origin);
    if (node.As<op::ReadState>())
      HONE_RETURN_IF_ERROR(RequireInRange(graph_.constant(node.inputs[0]) != nullptr, "what must be a constant"));
    const auto producer = static_cast<int>(graph_.nodes.size());
    for (const TensorType& type : types)
      node.outputs.push_back(numbered_.emplace_back(AddTensor({.type = type, .producer = producer})));
    graph_.nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  const v1::ModelStructure::Graph& written_;
  const std::vector<Array>& constants_;
  Graph graph_;
  SizeReader sizes_;
  Needs needs_;
  TensorIds numbered_;
  int next_symbol_ = kMaxOpenAxes;
};

}  // namespace

absl::StatusOr<Graph> ReadGraph(const v1::ModelStructure::Graph& written, const std::vector<Array>& constants,
                                int origin_count) {
  return GraphReader(written, constants).Read(origin_count);
}

}  // namespace hone::structure
