// Attention of a few rows, as in a decoder's step. Packing the keys and values would cost more than using them, so they
// are read where they lie, once for all the heads of a group. Each chunk of keys gives a result of its own:
//
//                    keys 0..127           keys 128..255                       the row
//   largest score        m0                    m1          ...      m = max(m0, m1, ...)
//   total of powers      t0                    t1                   t = t0 exp(m0 - m) + t1 exp(m1 - m) + ...
//   sum of values        s0                    s1                       (s0 exp(m0 - m) + s1 exp(m1 - m) + ...) / t
//
// Chunks are the same for any number of threads, and so are the bytes.
#pragma once

#include "src/model/graph/softmax.h"

namespace hone::products {

struct FewRows {
  static constexpr int64_t kMostRows = 4;
  static constexpr int64_t kChunkKeys = 128;

  // Nothing if it never runs this way.
  static std::optional<FewRows> Of(const op::Products& attention);

  SoftmaxParts softmax;
  Size is_used;  // 1 in the runs that have few rows, and else 0.
  Size groups;   // In the whole batch.
  Size chunks;   // Of each.
  int64_t columns;
  // A result is its sums, and then in a cache line of their own its largest score and its total. Those of a group lie
  // by row, by head, and then by chunk.
  int64_t sums_bytes;
  int64_t result_bytes;
  Size group_bytes;
};

}  // namespace hone::products
