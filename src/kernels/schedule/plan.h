// A plan: the loop extents that a task, a schedule and an ISA imply. Each family has its own kind, which its emitter
// and its packer read. All other code asks the questions below.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "src/kernels/schedule/dot.h"
#include "src/kernels/schedule/estimate.h"
#include "src/kernels/schedule/tiling.h"
#include "src/kernels/schedule/view.h"

namespace hone {

// How a plan's loops look, in terms that fit every family. The cost model learns from it.
struct LoopProfile {
  int64_t steps;       // Dot steps for each accumulator.
  int64_t run_pixels;  // How many are cut into register tiles at a time.
  int64_t block_pixels;
  int64_t block_channels;
  ChannelTiling channels;
  double repeated_work;  // Overlapping blocks do some twice.
  int64_t unrolled_steps;
  int64_t other_operations = 0;  // Emitted besides the register tiles and the epilogue.
};

// Which pixels the units of a plan write, where each has all channels.
struct UnitRows {
  Blocking blocks;  // Of one image's output rows, or with `of_pixels` of all pixels as one row.
  bool of_pixels = false;
  bool short_last_block = false;  // It is cut short, not moved back.
};

// Wherever a method takes a task, it is the one that the plan was made for.
class Plan {
 public:
  virtual ~Plan() = default;

  // What the search treats as one way to compute the task, with a default and a leader of its own. Most families have
  // one, of their own name.
  virtual std::string algorithm() const = 0;
  // Pieces of work that threads can share.
  virtual int64_t units() const = 0;
  // Whether no NHWC output is computed twice, so that a residual may be overwritten by its sum.
  virtual bool WritesOnce() const = 0;
  // Bytes by which its packed weights exceed the layer's own, alignment aside.
  virtual int64_t ExtraWeightBytes(const Task&) const { return 0; }
  // Plans whose layouts are equal pack a layer's weights to the same bytes, whatever the size of its images. Nothing if
  // the family does not say.
  virtual std::optional<IntList> WeightLayout() const { return std::nullopt; }
  // Whether its time depends on the values of the weights and the input, so that a trial needs lifelike ones.
  virtual bool TimeDependsOnValues() const { return false; }
  // Multiplies that it makes, over those of the direct sum.
  virtual double MultiplyShare(const Task&) const { return 1; }

  // Views are for NHWC operands. Every plan of a layer with weights writes its output, and reads its residual,
  // with any pixel stride.

  // The view that spares it a copy of its input, if there is one to ask for. Trials give it that view.
  virtual std::optional<View> WantedInputView(const Task&) const { return std::nullopt; }
  // For a plan that wants a view: whether this one serves as well.
  virtual bool ReadsInPlace(const Task&, const View&) const { return false; }
  // Whether it can read its input in any view.
  virtual bool ReadsAnyView() const { return false; }
  // Whether its output and its residual may have halos.
  virtual bool WritesAroundHalos() const { return false; }

  Estimate EstimateCost(const Task& task, int threads) const;
  virtual LoopProfile Loops(const Task& task) const = 0;
  // In sentences, for the dashboard.
  virtual std::vector<std::string> Describe(const Task& task) const = 0;

  // For fusion by rows: the same register tile, with units of a few whole rows. Nothing if the family does not fuse.
  virtual std::optional<Schedule> ScheduleForBands(const Task&) const { return std::nullopt; }
  virtual std::optional<UnitRows> unit_rows() const { return std::nullopt; }

  // In normal form: knobs that exceed the task or have no effect are put right, so that schedules which give the same
  // code are equal.
  Schedule schedule;
  Dot dot;

 protected:
  // All but Estimate::share.
  virtual Estimate EstimateAllUnits(const Task& task) const = 0;
  // A sentence on the units, which each have `pixels` (in words) and `channels`.
  std::string DescribeUnits(const std::string& pixels, int64_t channels, int64_t channel_blocks) const;
};

using PlanPtr = std::shared_ptr<const Plan>;

}  // namespace hone
