#include "src/model/structure/graph_reader.h"

#include <map>
#include <set>
#include "src/model/graph/junctions.h"
#include "src/model/graph/nesting.h"
#include "src/model/structure/operators.h"

namespace hone::structure {
namespace {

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
    KeepNeeds(/*origin=*/0, /*body=*/0);
    for (const v1::ModelStructure::Node& node : written_.nodes()) HONE_RETURN_IF_ERROR(AddNode(node));
    for (const int32_t output : written_.outputs()) {
      HONE_ASSIGN_OR_RETURN(graph_.outputs.emplace_back().tensor, TensorNumbered(output, /*closed_body=*/0));
    }
    return std::move(graph_);
  }

 private:
  // From here on, nodes may use the symbol.
  absl::Status Admit(int symbol) {
    visible_.set(symbol);
    for (const SizeRange& range : ranges_[symbol])
      HONE_RETURN_IF_ERROR(
          needs_.Add(Within(UnknownValueOf(symbol), range.least, range.most), "a size is out of its range"));
    return absl::OkStatus();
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
      ranges_[number].insert(ReadRange(range));
    }
    for (const v1::SizeAtom& atom : written_.atoms()) {
      HONE_RETURN_IF_ERROR(RequireInRange(sizes_.AddAtom(atom).has_value(), "a size"));
      if (atom.kind() != v1::SizeAtom::SYMBOL) continue;
      const int end = atom.number() < kMaxOpenAxes ? written_.axes_size() : kMaxOpenAxes + written_.defined_size();
      HONE_RETURN_IF_ERROR(RequireInRange(atom.number() < end, "a symbol"));
      ranges_[atom.number()].insert(ReadRange(atom.range()));
    }
    for (int axis = 0; axis < written_.axes_size(); ++axis) HONE_RETURN_IF_ERROR(Admit(axis));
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
    tensor.body = open_bodies_.back();
    graph_.tensors.push_back(std::move(tensor));
    return static_cast<TensorId>(graph_.tensors.size() - 1);
  }

  // It must have been made in a body that is open, or in that one.
  absl::StatusOr<TensorId> TensorNumbered(int32_t number, int closed_body) {
    HONE_RETURN_IF_ERROR(
        RequireInRange(number < std::ssize(numbered_) && ~number < std::ssize(constants_), "a tensor"));
    if (number < 0) return AddTensor({.type = constants_[~number].type(), .constant = constants_[~number]});
    const int home = graph_.tensors[numbered_[number]].body;
    HONE_RETURN_IF_ERROR(RequireInRange(home == closed_body || std::ranges::count(open_bodies_, home) > 0, "a tensor"));
    return numbered_[number];
  }

  void KeepNeeds(int origin, int body) {
    for (Requirement& requirement : needs_.Take()) {
      requirement.origin = origin;
      requirement.body = body;
      graph_.sizes.Require(std::move(requirement));
    }
  }

  // Symbols are defined in the order of their numbers. A junction checks only the range that it knows of.
  absl::Status DefineSymbols(const Node& node) {
    for (const int symbol : SymbolsDefinedBy(node)) {
      const bool is_next = symbol > last_symbol_ && symbol < kMaxOpenAxes + written_.defined_size();
      HONE_RETURN_IF_ERROR(
          RequireInRange(is_next && (node.As<op::DefineSize>() || ranges_[symbol].size() == 1), "a symbol"));
      last_symbol_ = symbol;
      HONE_RETURN_IF_ERROR(Admit(symbol));
    }
    KeepNeeds(node.origin, node.body);
    return absl::OkStatus();
  }

  // Only the symbols of its own junction may be new, and only as whole sizes of that.
  bool UsesKnownSymbols(Op op) const {
    auto* branch = std::get_if<op::If>(&op);
    auto* loop = std::get_if<op::Loop>(&op);
    if (op::Junction* junction = branch != nullptr ? &branch->results : loop != nullptr ? &loop->carried : nullptr) {
      for (const Size& symbol : std::exchange(junction->defines, {})) {
        for (TensorType& type : junction->types) std::ranges::replace(type.shape, symbol, 0);
      }
    }
    return std::ranges::all_of(SizesIn(op), [&](const Size* size) { return (size->symbols() & ~visible_).none(); });
  }

  absl::Status AddBodies(const v1::ModelStructure::Node& entry, Node& node) {
    HONE_RETURN_IF_ERROR(RequireInRange(std::cmp_equal(entry.bodies_size(), CountBodies(node.op)) &&
                                            (entry.bodies().empty() || std::ssize(open_bodies_) <= kMaxBodyNesting),
                                        "a body"));
    for (const v1::ModelStructure::Body& written : entry.bodies()) {
      const SymbolSet outside = visible_;
      Body& body = node.bodies.emplace_back(Body{++last_body_});
      open_bodies_.push_back(body.number);
      for (const TensorType& type :
           node.As<op::Loop>() ? node.As<op::Loop>()->parameters() : std::vector<TensorType>()) {
        HONE_RETURN_IF_ERROR(CheckLimits(type));
        body.parameters.push_back(numbered_.emplace_back(AddTensor({.type = type})));
      }
      for (const v1::ModelStructure::Node& inner : written.nodes()) HONE_RETURN_IF_ERROR(AddNode(inner));
      open_bodies_.pop_back();
      visible_ = outside;
    }
    return absl::OkStatus();
  }

  // The body whose result this input is, or 0.
  static int BodyOfInput(const Node& node, size_t input) {
    if (const auto* loop = node.As<op::Loop>()) return input < loop->first_next() ? 0 : node.bodies[0].number;
    const auto* branch = node.As<op::If>();
    return branch == nullptr || input == 0 ? 0 : node.bodies[input > branch->results.types.size() ? 1 : 0].number;
  }

  absl::Status AddNode(const v1::ModelStructure::Node& entry) {
    HONE_RETURN_IF_ERROR(RequireInRange(entry.op() >= 0 && entry.op() < written_.operators_size(), "an operator"));
    HONE_RETURN_IF_ERROR(
        RequireInRange(entry.origin() >= 0 && entry.origin() < std::ssize(graph_.origins), "an origin"));
    Node node = {.origin = entry.origin(), .body = open_bodies_.back()};
    HONE_ASSIGN_OR_RETURN(node.op, ReadOperator(written_.operators(entry.op()), sizes_));
    HONE_RETURN_IF_ERROR(RequireInRange(UsesKnownSymbols(node.op), "a symbol"));
    const SymbolSet known_before = visible_;
    if (node.As<op::Loop>()) HONE_RETURN_IF_ERROR(DefineSymbols(node));
    HONE_RETURN_IF_ERROR(AddBodies(entry, node));
    for (const int32_t input : entry.inputs()) {
      const int body = BodyOfInput(node, node.inputs.size());
      HONE_ASSIGN_OR_RETURN(node.inputs.emplace_back(), TensorNumbered(input, body));
    }
    HONE_ASSIGN_OR_RETURN(const std::vector<TensorType> types, InferTypes(node.op, graph_.types(node.inputs), needs_));
    KeepNeeds(node.origin, node.body);
    for (size_t i = 0; i < node.bodies.size(); ++i) {
      HONE_RETURN_IF_ERROR(CheckResultsOfBody(node.op, i, graph_.types(node.inputs), needs_));
      KeepNeeds(node.origin, node.bodies[i].number);
    }
    if (const auto* loop = node.As<op::Loop>()) {
      for (const TensorType& stack : std::span(types).subspan(loop->carried.types.size())) {
        const auto is_older = [&](const Size& size) { return (size.symbols() & ~known_before).none(); };
        HONE_RETURN_IF_ERROR(RequireInRange(std::ranges::all_of(stack.shape, is_older), "the size of a stack"));
      }
    } else {
      HONE_RETURN_IF_ERROR(DefineSymbols(node));
    }
    if (IsOneOf<op::ReadState, op::WriteState>(node.op)) {
      const bool has_first_value = !node.As<op::ReadState>() || graph_.constant(node.inputs[0]) != nullptr;
      HONE_RETURN_IF_ERROR(RequireInRange(has_first_value && node.body == 0, "a use of the state"));
    }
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
  std::map<int, std::set<SizeRange>> ranges_;  // That the structure claims for each symbol.
  SymbolSet visible_;
  int last_symbol_ = kMaxOpenAxes - 1;  // That has been defined.
  std::vector<int> open_bodies_ = {0};
  int last_body_ = 0;
};

}  // namespace

absl::StatusOr<Graph> ReadGraph(const v1::ModelStructure::Graph& written, const std::vector<Array>& constants,
                                int origin_count) {
  return GraphReader(written, constants).Read(origin_count);
}

}  // namespace hone::structure
