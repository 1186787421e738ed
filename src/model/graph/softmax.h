// Finds out whether the steps between attention's two products are a softmax, however a file spelt them. A kernel that
// knows it can take the keys a few at a time, and leave out those that a mask hides.
#pragma once

#include "src/model/graph/ops.h"

namespace hone {

// The weight of a key is ExpUpToOne(score - the row's largest score) * share.
struct SoftmaxParts {
  // Of the first product's sum, and the extras.
  Formula score;
  // Of the row's total of those powers, and the extras that are the same along the row. It is the inverse of the total,
  // or 0 for a row that the file drops.
  Formula share;

  // Of the same inputs as `score`: whether the extras alone leave the key no weight beside any key of which this is
  // false. It does not read the sum.
  Formula IsHidden() const;
};

// Nothing unless it is attention on float32 with such steps.
std::optional<SoftmaxParts> FindSoftmax(const op::Products& products);

// The numbers of those that the formula reads, in order.
std::vector<int> InputsReadBy(const Formula& formula);

}  // namespace hone
