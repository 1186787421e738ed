#include "src/model/graph/array.h"

#include <algorithm>
#include <cmath>

#include "src/base/memory.h"

namespace hone {

Array::Array(TensorType type, std::shared_ptr<char> bytes)
    : type_(std::move(type)), shape_(type_.shape.known_values()), size_(Product(shape_)), bytes_(std::move(bytes)) {}

Array::Array(TensorType type) : Array(std::move(type), nullptr) { bytes_ = AllocateZeros(size_ * SizeOf(dtype())); }

Array Array::Holding(TensorType type, std::shared_ptr<char> bytes) {
  Array array(std::move(type), std::move(bytes));
  if (array.dtype() == DType::kBool) {
    for (uint8_t& truth : array.As<uint8_t>()) truth = truth != 0;
  }
  return array;
}

Array Array::FromBytes(TensorType type, absl::string_view bytes) {
  HONE_CHECK(std::ssize(bytes) == type.bytes());
  std::shared_ptr<char> copy = AllocateZeros(std::ssize(bytes));
  std::ranges::copy(bytes, copy.get());
  return Holding(std::move(type), std::move(copy));
}

Array Array::FromInts(DType dtype, const Shape& shape, const std::vector<int64_t>& values) {
  HONE_CHECK(std::ssize(values) == Product(shape));
  Array array({dtype, shape});
  for (int64_t i = 0; i < array.size(); ++i) array.SetInt(i, values[i]);
  return array;
}

Array Array::FromFloats(const Shape& shape, const std::vector<float>& values) {
  HONE_CHECK(std::ssize(values) == Product(shape));
  Array array({DType::kFloat32, shape});
  std::copy(values.begin(), values.end(), array.As<float>().begin());
  return array;
}

Array Array::Scalar(DType dtype, double value) {
  Array array({dtype, {}});
  array.SetDouble(0, value);
  return array;
}

int64_t Array::IntAt(int64_t index) const {
  switch (dtype()) {
    case DType::kFloat16:
    case DType::kFloat32:
    case DType::kFloat64: {
      const double value = DoubleAt(index);
      return std::isnan(value) ? 0 : static_cast<int64_t>(std::clamp(value, -0x1p62, 0x1p62));
    }
    case DType::kInt8: return As<int8_t>()[index];
    case DType::kUInt8:
    case DType::kBool: return As<uint8_t>()[index];
    case DType::kInt16: return As<int16_t>()[index];
    case DType::kUInt16: return As<uint16_t>()[index];
    case DType::kInt32: return As<int32_t>()[index];
    case DType::kInt64: break;
  }
  return As<int64_t>()[index];
}

float Array::FloatAt(int64_t index) const {
  return IsFloat(dtype()) ? As<float>()[index] : static_cast<float>(DoubleAt(index));
}

double Array::DoubleAt(int64_t index) const {
  switch (dtype()) {
    case DType::kFloat16: return As<Float16>()[index];
    case DType::kFloat32: return As<float>()[index];
    case DType::kFloat64: return As<double>()[index];
    default: return static_cast<double>(IntAt(index));
  }
}

void Array::SetDouble(int64_t index, double value) {
  switch (dtype()) {
    case DType::kFloat16: As<Float16>()[index] = static_cast<Float16>(value); return;
    case DType::kFloat32: As<float>()[index] = static_cast<float>(value); return;
    case DType::kFloat64: As<double>()[index] = value; return;
    default: break;
  }
  if (!(value > static_cast<double>(Lowest(dtype())))) return SetInt(index, Lowest(dtype()));
  if (value >= static_cast<double>(Highest(dtype()))) return SetInt(index, Highest(dtype()));
  SetInt(index, static_cast<int64_t>(value));
}

std::vector<int64_t> Array::Ints() const {
  std::vector<int64_t> values(size_);
  for (int64_t i = 0; i < size_; ++i) values[i] = IntAt(i);
  return values;
}

std::vector<float> Array::Floats() const {
  std::vector<float> values(size_);
  for (int64_t i = 0; i < size_; ++i) values[i] = FloatAt(i);
  return values;
}

void Array::SetInt(int64_t index, int64_t value) {
  switch (dtype()) {
    case DType::kFloat16:
    case DType::kFloat32:
    case DType::kFloat64: SetDouble(index, static_cast<double>(value)); break;
    case DType::kBool: As<uint8_t>()[index] = value != 0; break;
    case DType::kInt8:
    case DType::kUInt8: As<uint8_t>()[index] = static_cast<uint8_t>(value); break;
    case DType::kInt16:
    case DType::kUInt16: As<uint16_t>()[index] = static_cast<uint16_t>(value); break;
    case DType::kInt32: As<int32_t>()[index] = static_cast<int32_t>(value); break;
    case DType::kInt64: As<int64_t>()[index] = value; break;
  }
}

Array Array::Reshaped(Shape shape) const {
  Array array = *this;
  array.type_.shape = shape;
  array.shape_ = std::move(shape);
  return array;
}

int64_t Wrap(int64_t value, DType dtype) {
  switch (dtype) {
    case DType::kBool: return value != 0;
    case DType::kInt8: return static_cast<int8_t>(value);
    case DType::kUInt8: return static_cast<uint8_t>(value);
    case DType::kInt16: return static_cast<int16_t>(value);
    case DType::kUInt16: return static_cast<uint16_t>(value);
    case DType::kInt32: return static_cast<int32_t>(value);
    default: return value;
  }
}

}  // namespace hone
