#include "src/kernels/parts/register_tile.h"

namespace hone {

Vecs RegisterTile::Arrange(Vecs by_pixel) {
  HONE_CHECK(std::ssize(by_pixel) == pixels_ * vectors_);
  if (dot_.pixels() == 1) return by_pixel;
  by_pixel.resize(rows() * columns(), by_pixel.back());  // An odd last pixel gets a partner, whose sums are dropped.
  Vecs matrices;
  for (int64_t row = 0; row < rows(); ++row) {
    for (int64_t vector = 0; vector < vectors_; ++vector) {
      const int64_t upper = 2 * row * vectors_ + vector;
      for (const Vec& half : v_.ExchangeHalves(by_pixel[upper], by_pixel[upper + vectors_])) matrices.push_back(half);
    }
  }
  return matrices;
}

Vecs RegisterTile::ByPixel(const Vecs& arranged) {
  if (dot_.pixels() == 1) return arranged;
  Vecs by_pixel(arranged.size());
  for (int64_t row = 0; row < rows(); ++row) {
    for (int64_t vector = 0; vector < vectors_; ++vector) {
      const int64_t left = row * columns() + 2 * vector;
      const auto [upper, lower] = v_.ExchangeHalves(arranged[left], arranged[left + 1]);
      by_pixel[2 * row * vectors_ + vector] = upper;
      by_pixel[(2 * row + 1) * vectors_ + vector] = lower;
    }
  }
  by_pixel.resize(pixels_ * vectors_);
  return by_pixel;
}

Vec RegisterTile::LoadActivations(const std::vector<Pointer>& inputs, int64_t row) {
  if (dot_.pixels() == 1) return v_.LoadRepeated(inputs[row], dot_.operand(), dot_.depth, dot_.elements());
  if (paired_inputs_) return v_.Load(inputs[2 * row], dot_.operand(), 2 * dot_.depth);
  const Pointer lower = inputs[std::min(2 * row + 1, pixels_ - 1)];
  return v_.Concat({v_.Load(inputs[2 * row], dot_.operand(), dot_.depth), v_.Load(lower, dot_.operand(), dot_.depth)});
}

void RegisterTile::Step(const std::vector<Pointer>& inputs, Pointer panel, DType weight_type, Vecs& arranged) {
  HONE_CHECK(std::ssize(inputs) == pixels_ && std::ssize(arranged) == rows() * columns());
  // Each operand is loaded where it is first needed.
  Vecs activations(rows());
  Vecs weights(columns());
  const auto multiply = [&](int64_t row, int64_t column) {
    Vec& x = activations[row];
    Vec& w = weights[column];
    if (x.value == nullptr) x = LoadActivations(inputs, row);
    if (w.value == nullptr) w = v_.Load(panel + column * x.lanes * SizeOf(weight_type), weight_type, x.lanes);
    if (!IsByte(dot_.operand())) w = v_.Convert(w, dot_.operand());
    Vec& sum = arranged[row * columns() + column];
    sum = v_.MultiplyAccumulate(dot_.multiply, sum, x, w);
  };
  // The shorter side is the inner loop, so it is the one that is held in registers.
  if (columns() <= rows() && dot_.multiply.kind == Multiply::kPmaddwd) {
    for (int64_t column = 0; column < columns(); ++column) {
      const Pointer stored = panel + column * dot_.elements() * SizeOf(weight_type);
      weights[column] = v_.Convert(v_.Load(stored, weight_type, dot_.elements()), dot_.operand());
    }
    for (int64_t row = 0; row < rows(); ++row)
      v_.MultiplyRow(dot_.multiply, std::span(arranged).subspan(row * columns(), columns()),
                     LoadActivations(inputs, row), weights);
  } else if (columns() <= rows()) {
    for (int64_t row = 0; row < rows(); ++row) {
      for (int64_t column = 0; column < columns(); ++column) multiply(row, column);
    }
  } else {
    for (int64_t column = 0; column < columns(); ++column) {
      for (int64_t row = 0; row < rows(); ++row) multiply(row, column);
    }
  }
}

void RegisterTile::StepsByElement(const std::vector<Pointer>& inputs, Pointer panels, Vecs& arranged) {
  Vecs steps_of_pixel;
  for (const Pointer& input : inputs)
    steps_of_pixel.push_back(v_.Bitcast(v_.Load(input, dot_.operand(), dot_.elements()), DType::kInt32));
  for (int64_t step = 0; step < dot_.lanes; ++step) {
    for (int64_t vector = 0; vector < vectors_; ++vector) {
      const Vec weights = v_.Load(panels + (step * vectors_ + vector) * dot_.elements(), DType::kInt8, dot_.elements());
      for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
        const Vec x = v_.Bitcast(v_.Shuffle(steps_of_pixel[pixel], IntList(dot_.lanes, step)), dot_.operand());
        Vec& sum = arranged[pixel * vectors_ + vector];
        sum = v_.MultiplyAccumulate(dot_.multiply, sum, x, weights);
      }
    }
  }
}

std::vector<Pointer> Advance(const std::vector<Pointer>& pointers, Index bytes) {
  std::vector<Pointer> moved;
  for (const Pointer& pointer : pointers) {
    const bool shares_base = !moved.empty() && pointer.base == pointers[0].base;
    moved.push_back(shares_base ? moved[0] + (pointer.offset - pointers[0].offset) : pointer + bytes);
  }
  return moved;
}

}  // namespace hone
