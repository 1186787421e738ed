#include "src/quantize/quality/watch.h"

#include <algorithm>
#include <set>

namespace hone::quantize {
namespace {

struct Ancestry {
  bool has_a_layer = false;
  bool is_picked = false;  // By values, since the last layer.
};

std::vector<Ancestry> TraceAncestry(const Graph& graph) {
  std::vector<Ancestry> all(graph.tensors.size());
  for (const Node& node : graph.nodes) {
    Ancestry own;
    for (const TensorId input : node.inputs) {
      own.has_a_layer |= all[input].has_a_layer;
      own.is_picked |= all[input].is_picked;
    }
    own.is_picked |= IsOneOf<op::TopK, op::ArgExtreme, op::NonMaxSuppression, op::DefineSize>(node.op);
    if (node.As<op::Conv>()) own = {.has_a_layer = true};
    for (const TensorId output : node.outputs) all[output] = own;
  }
  return all;
}

// Null unless the tensor is only another view of its result.
const Node* ConcatBehind(const Graph& graph, TensorId id) {
  const Node* maker = graph.producer(id);
  while (maker != nullptr && IsOneOf<op::Reshape, op::Transpose>(maker->op)) maker = graph.producer(maker->inputs[0]);
  return maker != nullptr && maker->As<op::Concat>() ? maker : nullptr;
}

}  // namespace

TensorIds WatchedTensors(const Graph& graph) {
  const std::vector<Ancestry> ancestry = TraceAncestry(graph);
  TensorIds waiting;
  for (const Port& output : graph.outputs) waiting.push_back(output.tensor);
  std::set<TensorId> seen;
  TensorIds watched;
  while (!waiting.empty()) {
    const TensorId id = waiting.back();
    waiting.pop_back();
    if (!seen.insert(id).second || !ancestry[id].has_a_layer) continue;
    // What lies in a body is not there in every run, or is there many times, so it cannot be watched.
    const bool leaves_body = !graph.producer(id)->bodies.empty();
    if (leaves_body && !IsFloat(graph.type(id).dtype)) continue;
    const bool jumps = (ancestry[id].is_picked || !IsFloat(graph.type(id).dtype)) && !leaves_body;
    if (const Node* before = jumps ? graph.producer(id) : ConcatBehind(graph, id)) {
      waiting.insert(waiting.end(), before->inputs.begin(), before->inputs.end());
    } else {
      watched.push_back(id);
    }
  }
  std::ranges::sort(watched);
  return watched;
}

Variation::Variation(const TensorType& type) {
  int64_t places = 1;
  for (auto size = type.shape.rbegin(); size != type.shape.rend() && size->known(); ++size)
    places *= size->known_value();
  sums_.resize(std::max<int64_t>(places, 1));
}

void Variation::Add(std::span<const float> values) {
  for (size_t first = 0; first < values.size(); first += sums_.size()) {
    for (size_t place = 0; place < sums_.size(); ++place) {
      const double value = std::isfinite(values[first + place]) ? values[first + place] : 0;
      sums_[place] += value;
      squares_ += value * value;
      is_probability_ = is_probability_ && value >= 0 && value <= 1;
    }
  }
  values_ += std::ssize(values);
}

void Variation::Settle() {
  constexpr int64_t kFewestRows = 4;
  // Below this share of its power, a tensor was the same for all samples, and they say nothing of how it varies.
  constexpr double kLeastVariation = 1e-10;
  const int64_t rows = values_ / std::ssize(sums_);
  if (rows == 0) return;
  double power = squares_ / static_cast<double>(values_);
  if (rows >= kFewestRows) {
    double about_the_means = squares_;
    for (const double sum : sums_) about_the_means -= sum * sum / static_cast<double>(rows);
    const double variation = about_the_means / static_cast<double>(values_ - std::ssize(sums_));
    if (variation > kLeastVariation * power) power = variation;
  }
  safe_noise_ = power * std::pow(10, -(is_probability_ ? kSafeDecibelsOfProbabilities : kSafeDecibels) / 10);
}

double Variation::Strain(const SignalToNoise& measured) const {
  constexpr double kMostStrain = 1e9;
  const double noise = std::pow(measured.amplitude_of_noise(), 2);
  if (noise == 0) return 0;
  return measured.is_finite() ? std::min(noise / safe_noise_, kMostStrain) : kMostStrain;
}

}  // namespace hone::quantize
