// The kernel families, one row each: its value of Schedule.algorithm, and its folder, which is also its namespace.
// Logs and lock files hold the numbers, so they never change.
//
// A folder defines `kFamily` (src/kernels/schedule/family.h), and its kernel/ defines `kWriter`
// (src/kernels/parts/writer.h).
#pragma once

#define HONE_KERNEL_FAMILIES(ROW) \
  ROW(1, gemm)                    \
  ROW(2, depthwise_scratch)       \
  ROW(3, depthwise_registers)     \
  ROW(4, winograd)                \
  ROW(5, amx)                     \
  ROW(6, blocked)                 \
  ROW(7, products)                \
  ROW(8, short_sums)
