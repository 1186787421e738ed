// The methods of GraphBuilder that open and close bodies, and that take nodes back.
#include <map>

#include "src/base/status.h"
#include "src/model/builder/builder.h"
#include "src/model/graph/junctions.h"

namespace hone {

TensorIds GraphBuilder::BeginBody(const std::vector<TensorType>& parameters, std::optional<int> number) {
  if (std::ssize(open_bodies_) >= kMaxBodyNesting)
    Fail(Unsupported("its branches and loops nest deeper than ", kMaxFileNesting));
  last_body_ = std::max(last_body_, number.value_or(last_body_ + 1));
  open_bodies_.push_back({{number.value_or(last_body_)}, Mark()});
  for (const TensorType& type : parameters) open_bodies_.back().body.parameters.push_back(Input(type));
  return open_bodies_.back().body.parameters;
}

void GraphBuilder::EndBody() {
  HONE_CHECK(!open_bodies_.empty());
  Forget(open_bodies_.back().start);
  origin_ = open_bodies_.back().start.origin;
  closed_bodies_.push_back(std::move(open_bodies_.back().body));
  open_bodies_.pop_back();
}

TensorIds GraphBuilder::AddWithBodies(const Op& op, const TensorIds& inputs, const std::vector<TensorType>& types) {
  const auto count = static_cast<int64_t>(CountBodies(op));
  HONE_CHECK(std::ssize(closed_bodies_) >= count);
  std::vector<Body> bodies(closed_bodies_.end() - count, closed_bodies_.end());
  closed_bodies_.resize(closed_bodies_.size() - count);
  for (size_t i = 0; i < bodies.size(); ++i) {
    Fail(CheckResultsOfBody(op, i, graph_.types(inputs), needs_));
    Keep(needs_, bodies[i].number);
  }
  TensorIds outputs = AddNode(op, inputs, types);
  graph_.nodes.back().bodies = std::move(bodies);
  return outputs;
}

GraphBuilder::Checkpoint GraphBuilder::Mark() const {
  return {.nodes = graph_.nodes.size(),
          .tensors = graph_.tensors.size(),
          .symbols = graph_.sizes.defined.size(),
          .requirements = graph_.sizes.requirements.size(),
          .closed_bodies = closed_bodies_.size(),
          .origin = origin_};
}

void GraphBuilder::Forget(const Checkpoint& mark) {
  const auto is_new = [&](TensorId id) { return id >= static_cast<TensorId>(mark.tensors); };
  std::erase_if(transposes_, [&](const auto& entry) { return is_new(entry.first.first) || is_new(entry.second); });
  std::erase_if(made_once_, [&](const auto& entry) { return std::ranges::any_of(entry.second, is_new); });
  std::erase_if(sizes_in_elements_, [&](const auto& entry) { return !mark.Knows(entry.second); });
}

void GraphBuilder::GoBackTo(const Checkpoint& mark) {
  // Tensors stay, so their number measures all the attempts, which multiply where loops lie in each other.
  constexpr size_t kMostTensors = 4'000'000;
  Forget(mark);
  for (Tensor& tensor : std::span(graph_.tensors).subspan(mark.tensors)) tensor.producer = -1;
  graph_.nodes.resize(mark.nodes);
  graph_.sizes.defined.resize(mark.symbols);
  graph_.sizes.requirements.resize(mark.requirements);
  closed_bodies_.resize(mark.closed_bodies);
  origin_ = mark.origin;
  status_ =
      graph_.tensors.size() <= kMostTensors
          ? absl::OkStatus()
          : absl::ResourceExhaustedError("its branches and loops take too long to work out. Unroll or split them");
}

}  // namespace hone
