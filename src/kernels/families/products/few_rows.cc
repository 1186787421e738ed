#include "src/kernels/families/products/few_rows.h"

#include "src/base/arithmetic.h"

namespace hone::products {

std::optional<FewRows> FewRows::Of(const op::Products& attention) {
  constexpr int64_t kWidestHead = 512;  // Its code is unrolled.
  std::optional<SoftmaxParts> softmax = FindSoftmax(attention);
  if (!softmax || attention.rows.least() > kMostRows) return std::nullopt;
  const op::Products::Product& with_keys = attention.products[0];
  const op::Products::Product& with_values = attention.products[1];
  // An encoder has as many keys as rows, so with few rows it has nothing to gain.
  if (with_keys.columns == attention.rows) return std::nullopt;
  for (const Size& width : {with_keys.depth, with_values.columns}) {
    if (!width.known() || width.known_value() > kWidestHead) return std::nullopt;
  }
  if (with_keys.right.strides[attention.batch.size()] != 1 || with_values.right.strides.back() != 1)
    return std::nullopt;

  const Size is_used = OneIfBelow(attention.rows, kMostRows + 1);
  const Size chunks = CeilDivide(with_keys.columns, kChunkKeys);
  const int64_t columns = with_values.columns.known_value();
  const int64_t sums_bytes = RoundUp(4 * columns, kAlignment);
  const int64_t result_bytes = sums_bytes + kAlignment;
  return FewRows{.softmax = *std::move(softmax),
                 .is_used = is_used,
                 .groups = Product(attention.BatchInGroups(), 0, std::ssize(attention.batch)),
                 .chunks = chunks,
                 .columns = columns,
                 .sums_bytes = sums_bytes,
                 .result_bytes = result_bytes,
                 .group_bytes = Lesser(attention.rows, kMostRows) * attention.group * chunks * result_bytes};
}

}  // namespace hone::products
