#include "src/kernels/families/short_sums/kernel/tile_sums.h"

#include "src/kernels/families/short_sums/exactness.h"

namespace hone::short_sums {

// The room has a row of vectors for each pixel's totals, one for each pixel's biases, and one for each end of a turn.
// Then comes the length of each span's runs.
int64_t TileSums::RoomBytes(const ShortSumsPlan& plan) {
  return (2 * plan.schedule.tile_pixels() + plan.turns() + 1) * plan.channels.tile * 4 + EnergyRowBytes(plan);
}

TileSums::TileSums(VectorBuilder& v, const KernelSpec& spec, const PackedLayout& layout, int64_t vectors,
                   const Memory& memory)
    : v_(v),
      spec_(spec),
      plan_(spec.plan_as<ShortSumsPlan>()),
      dot_(plan_.dot),
      layout_(layout),
      tile_layout_(plan_),
      vectors_(vectors),
      vector_bytes_(dot_.lanes * 4),
      memory_(memory),
      totals_(memory.room),
      biases_(totals_ + plan_.schedule.tile_pixels() * vectors * vector_bytes_),
      weight_sums_(biases_ + plan_.schedule.tile_pixels() * vectors * vector_bytes_),
      run_lengths_(WeightSumsBefore(plan_.turns() + 1)) {
  const Split split = Split::Load(v_, memory_.split);
  const Vec mean = v_.SplatIndex(split.base + split.centre, DType::kInt32, dot_.lanes);
  for (int64_t vector = 0; vector < vectors_; ++vector) {
    const Vec bias = v_.Load(memory_.tile + layout_.Bias(vector), DType::kInt32, dot_.lanes);
    const Vec weight_sum = v_.Load(memory_.trailer + vector * vector_bytes_, DType::kInt32, dot_.lanes);
    const Vec start = v_.Add(bias, v_.Mul(mean, weight_sum));
    for (int64_t pixel = 0; pixel < plan_.schedule.tile_pixels(); ++pixel)
      v_.Store(biases_ + (pixel * vectors_ + vector) * vector_bytes_, start);
  }
  // They are only ever multiplied by the centre.
  v_.If(Not(Equal(split.centre, 0)), [&] { SumWeights(); });
}

// Packing these running sums would make the weights a quarter larger. They wrap, but their differences within a span do
// not.
void TileSums::SumWeights() {
  const auto store = [&](Index turn, const Vecs& sums) {
    for (int64_t vector = 0; vector < vectors_; ++vector)
      v_.Store(WeightSumsBefore(turn) + vector * vector_bytes_, sums[vector]);
  };
  const Vec ones = v_.Splat(dot_.operand(), 1, dot_.elements());
  const Vecs zeros(vectors_, v_.Splat(DType::kInt16, 0, 2 * dot_.lanes));
  store(0, zeros);
  v_.ForCarrying(0, plan_.turns(), zeros, [&](Index turn, Vecs sums) {
    for (int64_t step = 0; step < plan_.steps_in_turn(); ++step) {
      const Vecs weights = LoadPanel(turn * plan_.steps_in_turn() + step);
      for (int64_t i = 0; i < vectors_; ++i) sums[i] = v_.Add(sums[i], v_.ShortProducts(ones, weights[i]));
    }
    store(turn + 1, sums);
    return sums;
  });
}

Vecs TileSums::SumsOfWeights(Index first, Index end) {
  Vecs sums;
  for (int64_t vector = 0; vector < vectors_; ++vector) {
    const auto before = [&](Index turn) {
      return v_.Load(WeightSumsBefore(turn) + vector * vector_bytes_, DType::kInt16, 2 * dot_.lanes);
    };
    sums.push_back(v_.Sub(before(end), before(first)));
  }
  return sums;
}

Vecs TileSums::LoadPanel(Index step) {
  const Pointer panel = Panel(step);
  Vecs weights;
  for (int64_t i = 0; i < vectors_; ++i)
    weights.push_back(v_.Load(panel + i * dot_.elements(), DType::kInt8, dot_.elements()));
  return weights;
}

void TileSums::AddStep(Pointer inputs, int64_t stride, const Vecs& weights, Vecs& sums) {
  const Multiply& multiply = IsByte(weights[0].dtype) ? dot_.multiply : kPmaddwd;
  for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
    const Vec x = v_.LoadRepeated(inputs + pixel * stride, multiply.operand, multiply.depth, weights[0].lanes);
    v_.MultiplyRow(multiply, std::span(sums).subspan(pixel * vectors_, vectors_), x, weights);
  }
}

Vecs TileSums::ForEachPixel(const Vecs& row) const {
  Vecs all;
  for (int64_t pixel = 0; pixel < pixels_; ++pixel) all.insert(all.end(), row.begin(), row.end());
  return all;
}

Vecs TileSums::Sum(const StagedTile& staged, Index first, int64_t pixels, const Prefetch& prefetch) {
  staged_ = staged;
  first_ = first;
  pixels_ = pixels;
  prefetch_ = prefetch;
  ChooseRunLengths();
  if (ZeroPointsLeft(spec_) != ValueClass::kNone) StartTotalsWithZeroPoints();
  const Index listed_count =
      TakesWholeBytes(spec_) ? 0 : v_.LoadIndex(staged_.often + tile_layout_.listed_count, DType::kInt32);
  const auto add_parts = [&] {
    AddLowParts();
    v_.If(Less(0, listed_count), [&] { AddHighParts(listed_count); });
  };
  v_.If(IsWidened(plan_, listed_count), [&] { AddWidenedInputs(); }, add_parts);
  return LoadTotals(totals_);
}

Vecs TileSums::LoadTotals(Pointer from) {
  Vecs totals;
  for (int64_t i = 0; i < pixels_ * vectors_; ++i) totals.push_back(LoadTotal(from, i));
  return totals;
}

// Reading the biases in their place spares a shallow layer the stores that would start the totals.
Pointer TileSums::TotalsBefore(Index turn) const {
  return ZeroPointsLeft(spec_) == ValueClass::kNone ? Select(Equal(turn, 0), biases_, totals_) : totals_;
}

void TileSums::StartTotalsWithZeroPoints() {
  const auto repeated = [&](Pointer from) { return v_.LoadRepeated(from, DType::kInt32, 1, dot_.lanes); };
  for (int64_t vector = 0; vector < vectors_; ++vector) {
    const Vec bias = LoadTotal(biases_, vector);
    const Vec minus_zero_point =
        ZeroPointsLeft(spec_) == ValueClass::kShared
            ? repeated(memory_.header + int64_t{offsetof(PackedHeader, minus_weight_zero_point)})
            : v_.Load(memory_.tile + layout_.MinusZeroPoint(vectors_, vector), DType::kInt32, dot_.lanes);
    for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
      const Vec input_sum = repeated(staged_.often + ((first_ + pixel) * 4 + tile_layout_.input_sums));
      v_.Store(Total(pixel * vectors_ + vector), v_.Add(bias, v_.Mul(input_sum, minus_zero_point)));
    }
  }
}

// In turns. It is 0 for a span in which no run passes.
void TileSums::ChooseRunLengths() {
  v_.For(CeilDiv(plan_.spans(), kSpansTogether), [&](Index i) {
    const auto number = [&](int64_t value) { return v_.SplatIndex(value, DType::kUInt16, kSpansTogether); };
    Vec lengths = number(0);
    for (int64_t level = 0; level < plan_.levels(); ++level) {
      const Index place = EnergyOffset(plan_, i * kSpansTogether, level);
      const Vec energy = v_.Load(staged_.often + (place + tile_layout_.energies), DType::kUInt16, kSpansTogether);
      const Vec most = v_.Load(memory_.trailer + (place + MostEnergiesOffset(plan_)), DType::kUInt16, kSpansTogether);
      lengths = v_.Select(v_.Apply(Opcode::kLess, most, energy), lengths, number(int64_t{1} << level));
    }
    v_.Store(run_lengths_ + i * (kSpansTogether * 2), lengths);
  });
}

void TileSums::AddLowParts() {
  const int64_t span_turns = plan_.turns_in_span();
  v_.ForUnevenly(0, plan_.turns(), [&](Index first) {
    const Index length = v_.LoadIndex(run_lengths_ + first / span_turns * 2, DType::kUInt16);
    const Condition passes = Less(0, length);
    Index end = first + Select(passes, length, span_turns);
    if (plan_.turns() % span_turns != 0) end = Min(end, plan_.turns());
    v_.If(passes, [&] { AddRun(first, end); }, [&] { AddStepByStep(first, end); });
    return end;
  });
}

void TileSums::PrefetchInTurn(Index turn) {
  for (int64_t line = 0; line < prefetch_.bytes_in_turn; line += kAlignment)
    v_.Prefetch(prefetch_.start + (turn * prefetch_.bytes_in_turn + line), /*level=*/2);
}

void TileSums::AddRun(Index first, Index end) {
  Vecs starts = SumsOfWeights(end, first);  // Backwards, they have the minus.
  for (Vec& start : starts) start = v_.Mul(start, Split::LoadCentre(v_, memory_.split, start.lanes));
  const Vecs words = v_.ForCarryingAtLeastOnce(first, end, ForEachPixel(starts), [&](Index turn, Vecs sums) {
    PrefetchInTurn(turn);
    const Pointer inputs = LowParts(turn);
    const Index first_step = turn * plan_.steps_in_turn();
    for (int64_t step = 0; step < plan_.steps_in_turn(); ++step)
      AddStep(inputs + step * dot_.depth, kTurnInputs, LoadPanel(first_step + step), sums);
    return sums;
  });
  const Pointer so_far = TotalsBefore(first);
  for (int64_t i = 0; i < std::ssize(words); ++i)
    v_.Store(Total(i), v_.InOrder(v_.AddPairs(LoadTotal(so_far, i), words[i])));
}

void TileSums::AddStepByStep(Index first, Index end) {
  const Vec zeros = v_.Splat(DType::kInt32, 0, dot_.lanes);
  const Vec centre = v_.SplatIndex(Split::Load(v_, memory_.split).centre, DType::kInt32, dot_.lanes);
  Vecs starts = SumsOfWeights(end, first);
  for (Vec& start : starts) start = v_.Mul(v_.AddPairs(zeros, start), centre);
  const int64_t steps = plan_.steps_in_turn();
  const Vecs totals =
      v_.ForCarryingAtLeastOnce(first * steps, end * steps, ForEachPixel(starts), [&](Index step, Vecs sums) {
        const Pointer inputs = LowParts(step / steps) + step % steps * dot_.depth;
        const Vecs weights = LoadPanel(step);
        for (int64_t pixel = 0; pixel < pixels_; ++pixel) {
          const Vec x = v_.LoadRepeated(inputs + pixel * kTurnInputs, dot_.operand(), dot_.depth, dot_.elements());
          for (int64_t i = 0; i < vectors_; ++i) {
            Vec& sum = sums[pixel * vectors_ + i];
            sum = v_.InOrder(v_.MultiplyAccumulate(dot_.multiply, sum, x, weights[i]));
          }
        }
        return sums;
      });
  const Pointer so_far = TotalsBefore(first);
  for (int64_t i = 0; i < std::ssize(totals); ++i) v_.Store(Total(i), v_.Add(LoadTotal(so_far, i), totals[i]));
}

void TileSums::AddHighParts(Index listed_count) {
  const auto listed_step = [&](Index i) {
    return v_.LoadIndex(staged_.seldom + (i * 4 + tile_layout_.listed_steps), DType::kInt32);
  };
  v_.ForUnevenly(0, listed_count, [&](Index first) {
    const Index end = Min(first + kStepsOfHighParts, listed_count);
    // High parts that are stored plus 1 add each weight once too often.
    const Index raised_end = Select(Split::Load(v_, memory_.split).raises_high_parts(), end, first);
    const Vec ones = v_.Splat(dot_.operand(), 1, dot_.elements());
    const Vecs zeros(vectors_, v_.Splat(DType::kInt16, 0, 2 * dot_.lanes));
    const Vecs starts = v_.ForCarrying(first, raised_end, zeros, [&](Index i, Vecs sums) {
      const Vecs weights = LoadPanel(listed_step(i));
      for (int64_t k = 0; k < vectors_; ++k) sums[k] = v_.Sub(sums[k], v_.ShortProducts(ones, weights[k]));
      return sums;
    });
    const Vecs words = v_.ForCarryingAtLeastOnce(first, end, ForEachPixel(starts), [&](Index i, Vecs sums) {
      const Index step = listed_step(i);
      AddStep(HighParts(step), tile_layout_.row_bytes, LoadPanel(step), sums);
      return sums;
    });
    const Vec factor = v_.Splat(DType::kInt16, kLowValues, 2 * dot_.lanes);
    for (int64_t i = 0; i < std::ssize(words); ++i)
      v_.Store(Total(i), v_.InOrder(v_.MultiplyAccumulate(kPmaddwd, LoadTotal(totals_, i), words[i], factor)));
    return end;
  });
}

// This takes as many operations as gemm does. A shift leaves the odd weights of a panel as words, and it leaves the
// even ones if the panel is read from one byte earlier.
void TileSums::AddWidenedInputs() {
  const Vec eight = v_.Splat(DType::kInt16, 8, 2 * dot_.lanes);
  const auto add_half = [&](Pointer inputs, int64_t stride, Pointer panel, Vecs& sums) {
    Vecs weights;
    for (int64_t i = 0; i < vectors_; ++i)
      weights.push_back(
          v_.Apply(Opcode::kShiftRight, v_.Load(panel + i * vector_bytes_, eight.dtype, eight.lanes), eight));
    AddStep(inputs, stride, weights, sums);
  };
  Vecs totals = LoadTotals(TotalsBefore(0));
  totals = v_.ForCarrying(0, plan_.turns(), totals, [&](Index turn, Vecs sums) {
    PrefetchInTurn(turn);
    return v_.ForCarrying(0, plan_.steps_in_turn(), sums, [&](Index in_turn, Vecs inner) {
      const Index step = turn * plan_.steps_in_turn() + in_turn;
      add_half(LowParts(turn) + in_turn * dot_.depth, kTurnInputs, Panel(step) + -1, inner);
      add_half(HighParts(step), tile_layout_.row_bytes, Panel(step), inner);
      return inner;
    });
  });
  for (int64_t i = 0; i < std::ssize(totals); ++i) v_.Store(Total(i), totals[i]);
}

}  // namespace hone::short_sums
