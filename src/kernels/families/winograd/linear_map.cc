#include "src/kernels/families/winograd/linear_map.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <set>

namespace hone::winograd {
namespace {

using Term = LinearMap::Term;
using Sum = LinearMap::Sum;

// Two terms as `factor` times a pair in lowest terms, which is the same for all rows that can share it.
struct ScaledPair {
  Sum pair;
  int64_t factor;
};

ScaledPair Reduce(const Term& a, const Term& b) {
  const int64_t factor = std::gcd(a.factor, b.factor) * (b.factor > 0 ? 1 : -1);
  return {{{a.source, a.factor / factor}, {b.source, b.factor / factor}}, factor};
}

std::optional<Sum> MostSharedPair(const std::vector<Sum>& rows) {
  std::map<Sum, int> uses;
  for (const Sum& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      for (size_t j = i + 1; j < row.size(); ++j) ++uses[Reduce(row[i], row[j]).pair];
    }
  }
  const auto most = std::ranges::max_element(uses, {}, [](const auto& entry) { return entry.second; });
  return most != uses.end() && most->second > 1 ? std::optional(most->first) : std::nullopt;
}

void Substitute(const Sum& pair, int64_t source, Sum& row) {
  const auto a = std::ranges::find(row, pair[0].source, &Term::source);
  const auto b = std::ranges::find(row, pair[1].source, &Term::source);
  if (a == row.end() || b == row.end()) return;
  const ScaledPair own = Reduce(*a, *b);
  if (own.pair != pair) return;
  std::erase_if(row, [&](const Term& term) { return term.source == pair[0].source || term.source == pair[1].source; });
  row.push_back({source, own.factor});
}

}  // namespace

LinearMap::LinearMap(IntMatrix matrix) : matrix_(std::move(matrix)) {
  std::vector<Sum> rows;
  for (const IntList& factors : matrix_) {
    Sum& row = rows.emplace_back();
    for (int64_t source = 0; source < inputs(); ++source) {
      if (factors[source] != 0) row.push_back({source, factors[source]});
    }
    HONE_CHECK(!row.empty());
  }
  while (const std::optional<Sum> pair = MostSharedPair(rows)) {
    for (Sum& row : rows) Substitute(*pair, inputs() + std::ssize(sums_), row);
    sums_.push_back(*pair);
  }
  sums_.insert(sums_.end(), rows.begin(), rows.end());

  std::set<Term> products;  // LLVM computes equal ones once.
  for (Sum& sum : sums_) {
    // A sum that starts with a positive term needs no negation.
    std::ranges::stable_partition(sum, [](const Term& term) { return term.factor > 0; });
    for (const auto& [source, factor] : sum) {
      if (std::abs(factor) != 1) products.insert({source, std::abs(factor)});
    }
    operations_ += std::ssize(sum) - 1;
  }
  operations_ += std::ssize(products);
}

int64_t LinearMap::growth() const {
  int64_t largest = 0;
  for (const IntList& row : matrix_) {
    int64_t magnitudes = 0;
    for (const int64_t factor : row) magnitudes += std::abs(factor);
    largest = std::max(largest, magnitudes);
  }
  return largest;
}

int64_t LinearMap::RowSum(int64_t row) const { return std::reduce(matrix_[row].begin(), matrix_[row].end()); }

}  // namespace hone::winograd
