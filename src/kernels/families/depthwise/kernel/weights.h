// The packed weights of both depthwise families. They are few, so they are stored as they are used, less their zero
// point.
//
// Where that takes nine bits and the dot step takes bytes, a weight is split into terms: 200 = 127 + 73. The steps of a
// tile run over the kernel's columns, within those over the plan's uses, and within those over the terms.
#pragma once

#include <map>

#include "src/kernels/families/depthwise/plan.h"
#include "src/kernels/parts/packer.h"

namespace hone::depthwise {

struct StepOrder {
  int64_t columns;
  int64_t uses;
  int64_t terms;

  explicit StepOrder(const KernelSpec& spec);
  int64_t steps() const { return columns * uses * terms; }
  int64_t StepOf(int64_t column, int64_t use, int64_t term) const { return (column * uses + use) * terms + term; }
};

PackedLayout LayOutWeights(const KernelSpec& spec, const ChannelTiling& channels, int64_t channel_blocks);
PackingRules MakePackingRules(const KernelSpec& spec);

// Loads each packed vector of a channel tile where it is first needed. Code inside a loop takes a copy, so that what it
// loads is not taken for loaded after that loop.
class TileWeights {
 public:
  TileWeights(VectorBuilder& v, const Dot& dot, const PackedLayout& layout, Pointer start, int64_t vectors)
      : v_(&v), dot_(&dot), layout_(&layout), start_(start), vectors_(vectors) {}

  Pointer start() const { return start_; }
  int64_t vectors() const { return vectors_; }
  Vecs Biases(int64_t vector, int64_t copies);
  Vec Weights(int64_t step, int64_t vector);
  // Loads all weights now, so that they stay in registers.
  void Hold();

 private:
  Vec Load(int64_t offset, DType dtype, int64_t lanes);

  VectorBuilder* v_;
  const Dot* dot_;
  const PackedLayout* layout_;
  Pointer start_;
  int64_t vectors_;
  std::map<int64_t, Vec> loaded_;  // By offset.
};

}  // namespace hone::depthwise
