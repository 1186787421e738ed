#include "src/kernels/families/winograd/forms.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>

namespace hone::winograd {
namespace {

// F(m, r), by evaluating at small integers and interpolating. The interpolation's denominators are split among
// `factors`, `outputs` and `divisors` so that few entries are not +-1, and transformed weights stay small.
struct Piece {
  IntMatrix inputs;
  IntMatrix weights;
  IntList factors;  // For each point.
  IntMatrix outputs;
  IntList divisors;
};

// clang-format off
// At 0, 1, -1, 2, -2 and infinity.
Piece FourOfThree() {
  return {.inputs = {{4,  0, -5,  0, 1, 0},
                     {0, -4, -4,  1, 1, 0},
                     {0,  4, -4, -1, 1, 0},
                     {0, -2, -1,  2, 1, 0},
                     {0,  2, -1, -2, 1, 0},
                     {0,  4,  0, -5, 0, 1}},
          .weights = {{1, 0, 0}, {1, 1, 1}, {1, -1, 1}, {1, 2, 4}, {1, -2, 4}, {0, 0, 1}},
          .factors = {6, 1, 1, 1, 1, 6},
          .outputs = {{1, -4, -4, 1,  1, 0},
                      {0, -2,  2, 1, -1, 0},
                      {0, -1, -1, 1,  1, 0},
                      {0, -1,  1, 2, -2, 1}},
          .divisors = {24, 12, 6, 6}};
}

// At 0, 1, -1, 2 and infinity.
Piece FourOfTwo() {
  return {.inputs = {{2, -1, -2,  1, 0},
                     {0, -2, -1,  1, 0},
                     {0,  2, -3,  1, 0},
                     {0, -1,  0,  1, 0},
                     {0,  2, -1, -2, 1}},
          .weights = {{1, 0}, {1, 1}, {1, -1}, {1, 2}, {0, 1}},
          .factors = {3, 3, 1, 1, 6},
          .outputs = {{1, -1, -1, 1, 0},
                      {0, -1,  1, 2, 0},
                      {0, -1, -1, 4, 0},
                      {0, -1,  1, 8, 1}},
          .divisors = {6, 6, 6, 6}};
}

// At 0, 1, -1 and infinity.
Piece TwoOfThree() {
  return {.inputs = {{1,  0, -1, 0},
                     {0,  1,  1, 0},
                     {0, -1,  1, 0},
                     {0, -1,  0, 1}},
          .weights = {{1, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 1}},
          .factors = {2, 1, 1, 2},
          .outputs = {{1, 1,  1, 0},
                      {0, 1, -1, 1}},
          .divisors = {2, 2}};
}

// At 0, 1 and infinity.
Piece TwoOfTwo() {
  return {.inputs = {{1, -1, 0},
                     {0,  1, 0},
                     {0, -1, 1}},
          .weights = {{1, 0}, {1, 1}, {0, 1}},
          .factors = {1, 1, 1},
          .outputs = {{1, 1, 0},
                      {0, 1, 1}},
          .divisors = {1, 1}};
}
// clang-format on

// One tap saves nothing: each output is a point. Its factor is what the pieces beside it divide by anyway.
Piece OfOneTap(int64_t outputs) {
  IntMatrix identity(outputs, IntList(outputs));
  for (int64_t i = 0; i < outputs; ++i) identity[i][i] = 1;
  const IntList factors(outputs, outputs == 4 ? 6 : 1);
  return {identity, IntMatrix(outputs, {1}), factors, identity, factors};
}

Piece PieceFor(int64_t outputs, int64_t taps) {
  if (taps == 1) return OfOneTap(outputs);
  if (outputs == 2) return taps == 2 ? TwoOfTwo() : TwoOfThree();
  return taps == 2 ? FourOfTwo() : FourOfThree();
}

struct PlacedPiece {
  Piece piece;
  int64_t first_tap;  // Its taps, and its inputs, are a stride apart.
};

std::vector<PlacedPiece> CutIntoPieces(int64_t taps, int64_t stride, int64_t patch_size) {
  const int64_t longest = patch_size == 1 ? 1 : 3;
  std::vector<PlacedPiece> pieces;
  for (int64_t phase = 0; phase < stride; ++phase) {
    for (int64_t first = phase; first < taps; first += longest * stride) {
      const int64_t taps_left = (taps - first + stride - 1) / stride;
      pieces.push_back({PieceFor(patch_size, std::min(longest, taps_left)), first});
    }
  }
  return pieces;
}

// A row of `size` zeros, but for `entries` times `factor` at first, first + stride, ...
IntList Spread(const IntList& entries, int64_t factor, int64_t first, int64_t stride, int64_t size) {
  IntList row(size);
  for (int64_t i = 0; i < std::ssize(entries); ++i) row[first + i * stride] = entries[i] * factor;
  return row;
}

Form MakeForm(int64_t taps, int64_t stride, int64_t patch_size, FactorsIn factors_in) {
  const std::vector<PlacedPiece> pieces = CutIntoPieces(taps, stride, patch_size);
  IntList divisors(patch_size, 1);
  for (const PlacedPiece& placed : pieces) {
    for (int64_t y = 0; y < patch_size; ++y) divisors[y] = std::lcm(divisors[y], placed.piece.divisors[y]);
  }
  const int64_t patch_inputs = (patch_size - 1) * stride + taps;
  IntMatrix inputs;
  IntMatrix weights;
  IntMatrix outputs(patch_size);
  for (const auto& [piece, first_tap] : pieces) {
    for (size_t point = 0; point < piece.factors.size(); ++point) {
      const int64_t in_weights = factors_in == FactorsIn::kWeights ? piece.factors[point] : 1;
      const int64_t in_outputs = piece.factors[point] / in_weights;
      inputs.push_back(Spread(piece.inputs[point], 1, first_tap, stride, patch_inputs));
      weights.push_back(Spread(piece.weights[point], in_weights, first_tap, stride, taps));
      for (int64_t y = 0; y < patch_size; ++y)
        outputs[y].push_back(piece.outputs[y][point] * in_outputs * (divisors[y] / piece.divisors[y]));
    }
  }
  return {LinearMap(inputs), LinearMap(weights), LinearMap(outputs), divisors};
}

}  // namespace

const Form& FormFor(int64_t taps, int64_t stride, int64_t patch_size, FactorsIn factors) {
  HONE_CHECK(taps <= kMaxTaps && stride <= kMaxStride && (patch_size == 1 || patch_size == 2 || patch_size == 4));
  // Kept, because the search plans thousands of schedules with the same few.
  static std::mutex mutex;
  static auto& forms = *new std::map<std::tuple<int64_t, int64_t, int64_t, FactorsIn>, Form>;
  const std::lock_guard lock(mutex);
  const auto [entry, is_new] = forms.try_emplace({taps, stride, patch_size, factors});
  if (is_new) entry->second = MakeForm(taps, stride, patch_size, factors);
  return entry->second;
}

}  // namespace hone::winograd
