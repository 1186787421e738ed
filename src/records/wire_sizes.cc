#include "src/records/wire_sizes.h"

#include <algorithm>

namespace hone {
namespace {

v1::JobOptions::Sizes ToWire(const AxisSizes& sizes) {
  v1::JobOptions::Sizes wire;
  for (const SizeRange& range : sizes) {
    wire.add_ranges(range.least);
    wire.add_ranges(range.most);
  }
  return wire;
}

absl::StatusOr<AxisSizes> FromWire(const v1::JobOptions::Sizes& wire) {
  if (wire.ranges_size() % 2 != 0) return Invalid("each range of sizes needs a least and a most");
  AxisSizes sizes;
  for (int i = 0; i < wire.ranges_size(); i += 2) sizes.push_back({wire.ranges(i), wire.ranges(i + 1)});
  return MakeAxisSizes(sizes);
}

}  // namespace

void WriteSizes(const GivenSizes& sizes, v1::JobOptions& options) {
  for (const auto& [name, shape] : sizes.shapes) {
    v1::JobOptions::Shape& wire = (*options.mutable_shapes())[name];
    if (std::ranges::all_of(shape, IsFixed)) {
      for (const AxisSizes& axis : shape) wire.add_sizes(axis[0].least);
    } else {
      for (const AxisSizes& axis : shape) *wire.add_open_sizes() = ToWire(axis);
    }
  }
  for (const auto& [name, axis] : sizes.dims) (*options.mutable_dims())[name] = ToWire(axis);
  options.set_max_batch(sizes.most_batch.value_or(0));
  options.set_open(sizes.any_size);
  options.set_signature(sizes.signature);
  for (const auto& [name, shape] : sizes.typical) {
    v1::JobOptions::Array& array = *options.add_typical();
    array.set_name(name);
    array.mutable_shape()->Add(shape.begin(), shape.end());
  }
}

absl::StatusOr<GivenSizes> ReadSizes(const v1::JobOptions& options) {
  if (options.max_batch() < 0 || options.max_batch() > kAnySize.most)
    return Invalid("max_batch must be from 0 to ", kAnySize.most);
  GivenSizes sizes = {.any_size = options.open(), .signature = options.signature()};
  if (options.max_batch() > 0) sizes.most_batch = options.max_batch();
  for (const v1::JobOptions::Array& array : options.typical())
    sizes.typical.emplace_back(array.name(), Shape(array.shape().begin(), array.shape().end()));
  for (const auto& [name, wire] : options.shapes()) {
    if (!wire.sizes().empty() && !wire.open_sizes().empty()) return Invalid("a shape has both sizes and open_sizes");
    std::vector<AxisSizes>& shape = sizes.shapes[name];
    for (const int64_t size : wire.sizes()) shape.push_back({{size, size}});
    for (const v1::JobOptions::Sizes& axis : wire.open_sizes()) {
      HONE_ASSIGN_OR_RETURN(shape.emplace_back(), FromWire(axis));
    }
  }
  for (const auto& [name, wire] : options.dims()) {
    HONE_ASSIGN_OR_RETURN(sizes.dims[name], FromWire(wire));
  }
  return sizes;
}

}  // namespace hone
