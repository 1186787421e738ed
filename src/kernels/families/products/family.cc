// Where the family applies, its knobs, and its defaults.
#include "src/kernels/families/products/plan.h"

namespace hone::products {
namespace {

bool Applies(const Task& task, const Isa&) { return IsProducts(task); }

bool CanUseTiles(const Task& task, const Isa& isa) { return isa.has_tiles() && !IsFloat(task); }

std::vector<KnobValues> Knobs(const Task& task, const Isa& isa) {
  std::vector<KnobValues> knobs = {{Schedule::kVectorBitsFieldNumber, {Knob(isa.vector_bits)}},
                                   {Schedule::kTilePixelsFieldNumber, {2, 3, 4, 5, 6, 7, 8, 9, 12, 14}},
                                   {Schedule::kTileVectorsFieldNumber, {1, 2, 3, 4, 5}},
                                   {Schedule::kTileRowsFieldNumber, {1, 2, 3, 4}},
                                   {Schedule::kBlockRowsFieldNumber, {0, 1, 2, 3, 4, 6, 8, 12, 16}},
                                   {Schedule::kBlockDepthFieldNumber, {0, 64, 128, 256, 512}}};
  if (CanUseTiles(task, isa)) knobs.push_back({Schedule::kGridRowsFieldNumber, {0, Knob(kGridSide)}});
  return knobs;
}

std::vector<Schedule> DefaultCandidates(const Task& task, const Isa& isa, int threads) {
  // A block's sums stay in L1 where rows are short. Long rows need more of them, to make reading the right side pay.
  constexpr int64_t kFewestRows = 32;
  const int64_t widest = std::max(task.keys(), task.output_channels());
  const int64_t most_rows = std::max(kFewestRows, kNominalL1Bytes / 2 / (4 * widest));
  const int sharers = task.batch() % threads == 0 ? 1 : threads;
  std::vector<Schedule> candidates;
  const auto add = [&](Schedule s, int64_t granule) {
    s.set_tile_rows(Knob(isa.rows_side_by_side()));
    const int64_t granules = CeilDiv(task.height().size(), granule);
    // A single product has no scores to keep near, and more rows read its right side less often.
    const int64_t most_of_all = task.op() == Task::MATMUL ? 4 * most_rows : most_rows * 3 / 2;
    for (const int64_t rows : {most_of_all, most_rows * 3 / 2, most_rows}) {
      s.set_block_rows(EvenBlocks(granules, rows / granule, sharers));
      candidates.push_back(s);
    }
  };
  ForEachRegisterTile(isa, isa.vector_bits, [&](Schedule s) {
    const int64_t step_bytes = int64_t{s.tile_vectors()} * s.vector_bits() / 8;
    const int64_t depth_of_step = IsFloat(task) ? 1 : isa.fastest_multiply_by_lane().depth;
    for (const int64_t depth : {PowerOfTwoUpTo(kNominalL1Bytes / 2 / step_bytes) * depth_of_step, int64_t{0}}) {
      s.set_block_depth(Knob(depth));
      add(s, s.tile_pixels());
    }
  });
  if (CanUseTiles(task, isa)) {
    Schedule s;
    s.set_grid_rows(Knob(kGridSide));
    add(s, kGridSide * kTileRows);
  }
  return candidates;
}

}  // namespace

extern const Family kFamily = {"products", Applies, Knobs, DefaultCandidates, MakeProductsPlan};

}  // namespace hone::products
