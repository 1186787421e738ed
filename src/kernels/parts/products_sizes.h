// The sizes of an op::Products, which under open axes are known only when it runs.
#pragma once

#include <functional>

#include "src/model/graph/open_axes.h"
#include "src/model/graph/ops.h"

namespace hone {

struct ProductsSizes {
  struct Operand {
    Size offset;
    SizeList strides;
    auto operator<=>(const Operand&) const = default;
  };
  struct Product {
    Size depth;
    Size columns;
    int64_t most_depth = 0;
    int64_t most_columns = 0;
    Operand right;
    auto operator<=>(const Product&) const = default;
  };

  SizeList batch;
  Size rows;
  Operand left;
  std::vector<Product> products;
  std::vector<Operand> extras;
  bool is_open = false;

  // `fit` gives the size that a field of the operator has.
  using Field = std::function<int64_t(const op::Products&)>;
  static ProductsSizes Of(const op::Products& products, const std::function<Size(const Field&)>& fit,
                          const SampleGrid& grid);
  static ProductsSizes Of(const op::Products& products);
  auto operator<=>(const ProductsSizes&) const = default;
};

}  // namespace hone
