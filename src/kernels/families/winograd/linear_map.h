// A small integer matrix, and a short program of additions and multiplications by constants that applies it.
#pragma once

#include <vector>

#include "src/model/graph/tensor_type.h"

namespace hone::winograd {

using IntMatrix = std::vector<IntList>;  // By rows.

class LinearMap {
 public:
  LinearMap() = default;
  // Pairs of terms that several rows share are computed once. REQUIRES: no row is all zeros.
  explicit LinearMap(IntMatrix matrix);

  const IntMatrix& matrix() const { return matrix_; }
  int64_t inputs() const { return std::ssize(matrix_.front()); }
  int64_t outputs() const { return std::ssize(matrix_); }
  int64_t operations() const { return operations_; }
  // The largest output, for inputs within +-1.
  int64_t growth() const;
  int64_t RowSum(int64_t row) const;

  // `Arithmetic` has Add(a, b), Sub(a, b) and Scale(a, factor) for `Value`: numbers for a packer, code for an emitter.
  template <typename Arithmetic, typename Value>
  std::vector<Value> Apply(const Arithmetic& arithmetic, std::vector<Value> values) const {
    HONE_CHECK(std::ssize(values) == inputs());
    for (const Sum& sum : sums_) {
      const auto scaled = [&](int64_t source, int64_t factor) {
        return factor == 1 ? values[source] : arithmetic.Scale(values[source], factor);
      };
      Value total = scaled(sum.front().source, sum.front().factor);
      for (size_t i = 1; i < sum.size(); ++i) {
        const auto [source, factor] = sum[i];
        total =
            factor > 0 ? arithmetic.Add(total, scaled(source, factor)) : arithmetic.Sub(total, scaled(source, -factor));
      }
      values.push_back(total);
    }
    values.erase(values.begin(), values.end() - outputs());
    return values;
  }

  struct Term {
    int64_t source;  // An input, or counting on from those, an earlier sum.
    int64_t factor;

    auto operator<=>(const Term&) const = default;
  };
  using Sum = std::vector<Term>;

 private:
  IntMatrix matrix_;
  std::vector<Sum> sums_;  // The shared pairs, then the outputs.
  int64_t operations_ = 0;
};

// Applies `down` to each column of a matrix, and then `across` to each row. `get(row, column)` is called once for each
// input, and `put(row, column, value)` once for each output, a row at a time.
template <typename Arithmetic, typename Get, typename Put>
void ApplyBothWays(const Arithmetic& arithmetic, const LinearMap& down, const LinearMap& across, Get get, Put put) {
  using Values = std::vector<decltype(get(0, 0))>;
  std::vector<Values> rows(down.outputs());
  for (int64_t column = 0; column < across.inputs(); ++column) {
    Values values;
    for (int64_t row = 0; row < down.inputs(); ++row) values.push_back(get(row, column));
    values = down.Apply(arithmetic, std::move(values));
    for (int64_t row = 0; row < down.outputs(); ++row) rows[row].push_back(values[row]);
  }
  for (int64_t row = 0; row < down.outputs(); ++row) {
    const Values values = across.Apply(arithmetic, std::move(rows[row]));
    for (int64_t column = 0; column < across.outputs(); ++column) put(row, column, values[column]);
  }
}

inline int64_t GridOperations(const LinearMap& down, const LinearMap& across) {
  return across.inputs() * down.operations() + down.outputs() * across.operations();
}

}  // namespace hone::winograd
