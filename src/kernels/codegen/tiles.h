// AMX's instructions. Emitters name the tile registers themselves, so LLVM needs no passes to allocate them.
#pragma once

#include "src/kernels/codegen/vector_builder.h"

namespace hone {

class Tiles {
 public:
  // A register with no rows is unused.
  struct Shape {
    int64_t rows = 0;
    int64_t row_bytes = 0;
  };
  using Shapes = std::array<Shape, kTileRegisters>;

  // Configures the registers around `body`, and releases them after it. A kernel may run on any thread of the caller's,
  // which may use tiles itself, so nothing is assumed before it and nothing is left behind.
  static void Use(VectorBuilder& v, const Shapes& shapes, const std::function<void()>& body);

  explicit Tiles(VectorBuilder& v) : v_(v) { HONE_CHECK(v.isa().has_tiles()); }

  // Rows are `stride` bytes apart, and 0 repeats one. What is `streamed` does not displace other data from L1.
  void Load(int64_t tile, Pointer from, Index stride, bool streamed = false);
  void Store(int64_t tile, Pointer to, Index stride);
  // sums[row][lane] += dot(activations[row][4k...4k+3], weights[k][4 lane...4 lane+3]), for each row k of the weights.
  void Multiply(int64_t sums, int64_t activations, int64_t weights);
  // The same where the activations have a sign too.
  void MultiplySigned(int64_t sums, int64_t activations, int64_t weights);
  void Zero(int64_t tile);

 private:
  llvm::Value* Register(int64_t tile) const;
  void Call(const char* name, const std::vector<llvm::Value*>& arguments) const;

  VectorBuilder& v_;
};

}  // namespace hone
