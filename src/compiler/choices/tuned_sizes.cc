#include "src/compiler/choices/tuned_sizes.h"

#include <cmath>

#include "src/kernels/families/families.h"

namespace hone {
namespace {

// As a logarithm. Strides round sizes up, so the deep layers of a network scale less evenly than its first.
constexpr double kSameScale = 0.26;

struct Lender {
  Task task;
  double scale;  // The logarithm of its work over the layer's usual work.
};

struct Borrower {
  const Node* node;
  std::vector<Lender> lenders;  // At least one.

  const Lender& NearestTo(double scale) const {
    return *std::ranges::min_element(lenders, {}, [&](const Lender& lender) { return std::abs(lender.scale - scale); });
  }
};

double CommonestScale(const std::vector<Borrower>& layers) {
  std::set<double> scales;
  for (const Borrower& layer : layers) {
    for (const Lender& lender : layer.lenders) scales.insert(lender.scale);
  }
  return std::ranges::max(scales, {}, [&](double scale) {
    const auto has_it = [&](const Borrower& layer) {
      return std::abs(layer.NearestTo(scale).scale - scale) <= kSameScale;
    };
    return std::pair(std::ranges::count_if(layers, has_it), -std::abs(scale));
  });
}

// Attention, whose rows and keys both grow, scales with the square of what a dense layer does, and so votes apart.
std::string GroupOf(const LayerWork& work) {
  SymbolSet symbols;
  for (const Size& extent : work.extents) symbols |= extent.symbols();
  return absl::StrCat(symbols.to_string(), IsProducts(work.task));
}

}  // namespace

std::map<const Node*, Task> FindTunedSizes(const RegionWork& work, const ScheduleBook& book, const Target& target,
                                           int threads) {
  std::map<std::string, std::vector<Borrower>> groups;
  for (const auto& [node, layer] : work) {
    if (!layer.is_open()) continue;
    Borrower borrower = {node};
    for (const auto& [task, record] : book.RecordsOfAnySize(SizelessKey(layer.task), target.name, threads)) {
      if (layer.IsServedBy(task) && MakePlan(task, *target.isa, record->schedule).ok())
        borrower.lenders.push_back({task, std::log(Real(Macs(task)) / Real(Macs(layer.task)))});
    }
    if (!borrower.lenders.empty()) groups[GroupOf(layer)].push_back(std::move(borrower));
  }
  std::map<const Node*, Task> tuned;
  for (const auto& [name, layers] : groups) {
    const double scale = CommonestScale(layers);
    for (const Borrower& layer : layers) tuned[layer.node] = layer.NearestTo(scale).task;
  }
  return tuned;
}

}  // namespace hone
