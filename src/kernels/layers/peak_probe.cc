#include "src/kernels/layers/peak_probe.h"

#include "src/base/arithmetic.h"
#include "src/kernels/codegen/tiles.h"

namespace hone {
namespace {

// Four tiles of sums, from two of pixels and two of weights. They hold zeros, as the vectors do.
KernelCode MakeTileProbe(int64_t& macs) {
  constexpr int64_t kSteps = 100;
  constexpr int64_t kSums = 4;
  macs = kSteps * kSums * kTileRows * kTileRows * kTileRowBytes;
  const auto emit = [](VectorBuilder& v, const KernelArguments& arguments) {
    Tiles::Shapes shapes;
    shapes.fill({kTileRows, kTileRowBytes});
    Tiles::Use(v, shapes, [&] {
      Tiles tiles(v);
      for (int64_t tile = 0; tile < kTileRegisters; ++tile) tiles.Load(tile, arguments.scratch, /*stride=*/0);
      v.For(arguments.begin * kSteps, arguments.end * kSteps, [&](Index) {
        for (int64_t sums = 0; sums < kSums; ++sums) tiles.Multiply(sums, kSums + sums / 2, kSums + 2 + sums % 2);
      });
    });
  };
  return {.units = {INT32_MAX}, .scratch_bytes = kTileRowBytes, .emit = emit, .uses_tiles = true};
}

}  // namespace

KernelCode MakeReadProbe() {
  // The core's own prefetcher stops at the end of each page.
  constexpr int64_t kAhead = 4096;
  constexpr int64_t kLines = kReadProbeBytes / kAlignment;
  const auto emit = [](VectorBuilder& v, const KernelArguments& arguments) {
    const Vec zeros = v.Splat(DType::kInt32, 0, kAlignment / 4);
    const Vecs sums =
        v.ForCarrying(arguments.begin * kLines, arguments.end * kLines, {zeros}, [&](Index line, Vecs sum) {
          const Pointer from = arguments.operands[0] + line * kAlignment;
          v.Prefetch(from + kAhead, /*level=*/2);
          return Vecs{v.Add(sum[0], v.Load(from, DType::kInt32, zeros.lanes))};
        });
    v.Store(arguments.scratch, sums[0]);
  };
  return {.operand_count = 1, .units = {INT32_MAX}, .scratch_bytes = kAlignment, .emit = emit};
}

KernelCode MakePeakProbe(const Isa& isa, int64_t& macs) {
  if (isa.has_tiles()) return MakeTileProbe(macs);
  constexpr int64_t kSteps = 1000;
  const int64_t count = isa.registers * 3 / 4;  // Enough sums to hide any latency.
  const int64_t lanes = isa.vector_bits / 32;
  const Multiply& multiply = isa.fastest_multiply();
  const int64_t elements = lanes * multiply.depth;
  macs = kSteps * count * elements * multiply.pixels;
  const auto emit = [=](VectorBuilder& v, const KernelArguments& arguments) {
    Vecs initial;
    for (int64_t i = 0; i < count; ++i)
      initial.push_back(v.Load(arguments.scratch + i * kAlignment, DType::kInt32, lanes));
    const Vec fixed = v.Load(arguments.scratch, multiply.operand, elements);
    const Vecs results =
        v.ForCarrying(arguments.begin * kSteps, arguments.end * kSteps, initial, [&](Index, Vecs sums) {
          // Where the product is an instruction of its own, it must differ each time, or LLVM would do it only once.
          const Vecs before = sums;
          for (int64_t i = 0; i < count; ++i) {
            const Vec changing = v.Resize(v.Bitcast(before[(i + 1) % count], multiply.operand), elements);
            sums[i] = v.MultiplyAccumulate(multiply, sums[i], IsByte(multiply.operand) ? fixed : changing, fixed);
          }
          return sums;
        });
    for (int64_t i = 0; i < count; ++i) v.Store(arguments.scratch + i * kAlignment, results[i]);
  };
  return {.units = {INT32_MAX}, .scratch_bytes = count * kAlignment, .emit = emit};
}

}  // namespace hone
