#include "src/model/builder/open_values.h"

namespace hone {

bool OpenValues::IsSteady(int origin, const TensorType& type, const std::optional<Array>& values) {
  std::string result = absl::StrCat(origin, " ", ToString(type), " ", values ? values->bytes() : "");
  if (steady_ != nullptr) return steady_->contains(result);
  surveyed_.insert(std::move(result));
  return true;
}

const OpenValues::Value* OpenValues::Find(TensorId tensor) const {
  const auto found = values_.find(tensor);
  return found == values_.end() ? nullptr : &found->second;
}

void OpenValues::Trace(int origin, const IntList& numbers) {
  IntList& own = trace_[origin];
  own.push_back(std::ssize(numbers));
  own.insert(own.end(), numbers.begin(), numbers.end());
}

}  // namespace hone
