#include "src/kernels/families/depthwise/kernel/weights.h"

namespace hone::depthwise {
namespace {

// Makes one whole filter for each term.
void SplitIntoTerms(Filter& filter, int64_t terms, DType weight_type) {
  const int64_t taps = std::ssize(filter.weights);
  filter.weights.resize(terms * taps);
  for (int64_t tap = 0; tap < taps; ++tap) {
    int64_t rest = filter.weights[tap] - filter.zero_point;
    for (int64_t term = 0; term < terms; ++term) {
      const int64_t part = std::clamp(rest, Lowest(weight_type), Highest(weight_type));
      filter.weights[term * taps + tap] = static_cast<int32_t>(part);
      rest -= part;
    }
  }
}

DType WeightType(const Dot& dot) { return IsByte(dot.operand()) ? DType::kInt8 : dot.operand(); }

}  // namespace

StepOrder::StepOrder(const KernelSpec& spec)
    : columns(spec.task().width().kernel()),
      uses(std::ssize(spec.plan_as<DepthwisePlan>().uses)),
      terms(IsByte(spec.plan().dot.operand()) ? spec.values().weight_terms : 1) {}

PackedLayout LayOutWeights(const KernelSpec& spec, const ChannelTiling& channels, int64_t channel_blocks) {
  return {spec,
          {.weight_type = WeightType(spec.plan().dot),
           .channels = channels,
           .groups = channel_blocks,
           .steps = StepOrder(spec).steps()}};
}

PackingRules MakePackingRules(const KernelSpec& spec) {
  const auto& plan = spec.plan_as<DepthwisePlan>();
  const StepOrder order(spec);
  const int64_t taps = spec.task().height().kernel() * order.columns;
  PackingRules rules = {.order = std::vector<int32_t>(order.steps() * plan.dot.depth, PackingRules::kNoWeight)};
  for (int64_t column = 0; column < order.columns; ++column) {
    for (int64_t use = 0; use < order.uses; ++use) {
      const IntList& rows = plan.uses[use].taps;
      for (int64_t term = 0; term < order.terms; ++term) {
        int32_t* step = &rules.order[order.StepOf(column, use, term) * plan.dot.depth];
        for (size_t place = 0; place < rows.size(); ++place) {
          if (rows[place] >= 0) step[place] = static_cast<int32_t>(term * taps + rows[place] * order.columns + column);
        }
      }
    }
  }
  if (!IsFloat(spec.task()))
    rules.rewrite = [order, type = WeightType(plan.dot)](Filter& filter) { SplitIntoTerms(filter, order.terms, type); };
  return rules;
}

Vec TileWeights::Load(int64_t offset, DType dtype, int64_t lanes) {
  Vec& vector = loaded_[offset];
  if (vector.value == nullptr) vector = v_->Load(start_ + offset, dtype, lanes);
  return vector;
}

Vecs TileWeights::Biases(int64_t vector, int64_t copies) {
  const DType dtype = IsFloat(dot_->operand()) ? DType::kFloat32 : DType::kInt32;
  return v_->LoadCopies(start_ + layout_->Bias(vector), dtype, dot_->lanes, copies);
}

Vec TileWeights::Weights(int64_t step, int64_t vector) {
  return Load(layout_->Panels(vectors_) + layout_->PanelBytes(step * vectors_ + vector), layout_->weight_type(),
              dot_->elements());
}

void TileWeights::Hold() {
  for (int64_t step = 0; step < layout_->steps(); ++step) {
    for (int64_t vector = 0; vector < vectors_; ++vector) Weights(step, vector);
  }
}

}  // namespace hone::depthwise
