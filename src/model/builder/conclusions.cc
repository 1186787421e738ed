#include "src/model/builder/conclusions.h"

#include <bit>
#include "src/model/graph/nesting.h"

namespace hone {
namespace {

// The symbol's range, less the ends in which the surplus is certainly negative.
SizeRange WhereItMayHold(const Size& surplus, const Size::Atom& symbol, SizeRange range) {
  const auto fails_in = [&](int64_t least, int64_t most) {
    return Substituting({{symbol.number, Size::Symbol(symbol.number, {least, most}, symbol.name)}})(surplus).most() < 0;
  };
  // Each end moves in by halving steps, as far as it can.
  const auto first_step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(range.most - range.least)));
  for (int64_t step = fails_in(range.least, range.least) ? first_step : 0; step > 0; step /= 2) {
    if (range.least + step <= range.most && fails_in(range.least, range.least + step - 1)) range.least += step;
  }
  for (int64_t step = fails_in(range.most, range.most) ? first_step : 0; step > 0; step /= 2) {
    if (range.most - step >= range.least && fails_in(range.most - step + 1, range.most)) range.most -= step;
  }
  return range;
}

// What the symbol must be for the surplus to be 0, if that is a size which is plainly not negative.
std::optional<Size> SolvedFor(const Size& symbol, const Size& surplus) {
  const Size rest = Substituting({{symbol.last_symbol(), 0}})(surplus);
  if (surplus - rest != symbol && rest - surplus != symbol) return std::nullopt;
  const Size value = surplus - rest == symbol ? -rest : rest;
  return value.least() >= std::min<int64_t>(symbol.least(), 0) ? std::optional(value) : std::nullopt;
}

// Such a symbol has other values in a loop's earlier turns, and its node needs it as it is.
bool EndsInJunction(const Graph& graph, const Size& size) {
  return size.depends_on_data() && std::ranges::any_of(graph.nodes, [&](const Node& node) {
           return !node.bodies.empty() && std::ranges::count(SymbolsDefinedBy(node), size.last_symbol()) > 0;
         });
}

}  // namespace

void Conclusions::Replace(int symbol, const Size& by) {
  Substitution substitute = Substituting({{symbol, by}});
  for (auto& [number, meaning] : meanings_) meaning = substitute(meaning);
  meanings_[symbol] = by;
}

bool Conclusions::DrawFor(const Size& symbol, const Comparison& comparison) {
  const Size::Atom& atom = *symbol.symbol();
  SizeRange range = WhereItMayHold(comparison.surplus, atom, atom.range);
  if (comparison.is_exact) range = WhereItMayHold(-comparison.surplus, atom, range);
  if (range != atom.range) Replace(atom.number, Size::Symbol(atom.number, range, atom.name));
  if (!comparison.is_exact || range.is_single()) return range != atom.range;
  const std::optional<Size> solved = SolvedFor(Current(symbol), Current(comparison.surplus));
  if (solved) Replace(atom.number, *solved);
  return solved || range != atom.range;
}

bool Conclusions::DrawFrom(const Comparison& comparison, const OpenSizes& sizes) {
  // Nodes run before a later stage's requirements are checked, so those say nothing of an earlier stage's symbols.
  const int stage = OpenSizes::StageOf(comparison.surplus);
  const SizeList candidates = stage == 0 ? sizes.axes : SizeList{sizes.defined[stage - 1]};
  bool has_found = false;
  // From the last, so that of two names for one size the first stays.
  for (auto declared = candidates.rbegin(); declared != candidates.rend(); ++declared) {
    const int number = declared->last_symbol();
    if (number < 0) continue;
    const Size surplus = Current(comparison.surplus);
    if (surplus.symbols()[number]) has_found |= DrawFor(Current(*declared), {surplus, comparison.is_exact});
  }
  return has_found;
}

absl::Status Conclusions::Draw(Graph& graph) {
  bool has_found = false;
  for (; requirements_seen_ < graph.sizes.requirements.size(); ++requirements_seen_) {
    const auto& [comparison, cause, origin, body] = graph.sizes.requirements[requirements_seen_];
    if (body != 0 || EndsInJunction(graph, comparison.surplus)) continue;
    has_found |= DrawFrom(comparison, graph.sizes);
    HONE_RETURN_IF_ERROR(Needs::Implied().Add({{{Current(comparison.surplus), comparison.is_exact}}}, cause));
  }
  if (!has_found) return absl::OkStatus();
  Substitution substitute = Substituting(meanings_);
  SubstituteSizes(graph, substitute);
  return absl::OkStatus();
}

}  // namespace hone
