// The functions of graph.h that work on a whole graph's sizes.
#include "absl/strings/str_join.h"
#include "src/model/graph/graph.h"

namespace hone {
namespace {

// " (axis 1 of input 'ids')".
std::string PlacesAmongInputs(const Graph& graph, int symbol) {
  constexpr size_t kMostPlaces = 3;
  std::vector<std::string> places;
  for (const Port& input : graph.inputs) {
    for (size_t axis = 0; axis < input.open_axes.size() && places.size() < kMostPlaces; ++axis) {
      if (input.open_axes[axis] == symbol)
        places.push_back(absl::StrCat("axis ", axis, " of input '", input.name, "'"));
    }
  }
  return places.empty() ? "" : absl::StrCat(" (", absl::StrJoin(places, ", "), ")");
}

}  // namespace

SizeList Substituted(SizeList list, Substitution& substitute) {
  for (Size& size : list) size = substitute(size);
  return list;
}

Op Substituted(Op op, Substitution& substitute) {
  for (Size* size : SizesIn(op)) *size = substitute(*size);
  return op;
}

void SubstituteSizes(Graph& graph, Substitution& substitute) {
  for (Tensor& tensor : graph.tensors) tensor.type.shape = Substituted(std::move(tensor.type.shape), substitute);
  for (Node& node : graph.nodes) node.op = Substituted(std::move(node.op), substitute);
}

std::string DescribeUnmet(const Graph& graph, const Requirement& requirement,
                          const std::function<std::string(int)>& value_of) {
  const SymbolSet symbols = requirement.comparison.surplus.symbols();
  std::vector<std::string> values;
  for (const SizeList* list : {&graph.sizes.axes, &graph.sizes.defined}) {
    for (const Size& size : *list) {
      const Size::Atom* symbol = size.symbol();
      if (symbol == nullptr || !symbols[symbol->number]) continue;
      values.push_back(
          absl::StrCat(symbol->name, " is ", value_of(symbol->number), PlacesAmongInputs(graph, symbol->number)));
    }
  }
  return absl::StrCat(graph.origins[requirement.origin].Describe(), ": ", requirement.cause, ". Here ",
                      absl::StrJoin(values, ", and "));
}

absl::Status CheckRequirements(const Graph& graph, const IntList& values) {
  const Requirement* unmet = graph.sizes.FirstUnmet(values);
  if (unmet == nullptr) return absl::OkStatus();
  return Invalid(DescribeUnmet(graph, *unmet, [&](int symbol) { return absl::StrCat(values[symbol]); }));
}

}  // namespace hone
