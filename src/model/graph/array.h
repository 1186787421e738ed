// A tensor's values: constants in a graph, and inputs and outputs of the reference.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "src/model/graph/tensor_type.h"

namespace hone {

// For C++ on AArch64, GCC 12 has only Arm's own name for this format.
#ifdef __aarch64__
using Float16 = __fp16;
#else
using Float16 = _Float16;
#endif

// Dense and row-major. Copies share their bytes, so write to an array only while building it.
class Array {
 public:
  Array() : Array(TensorType{}) {}
  // Filled with zeros. REQUIRES: the sizes are known.
  explicit Array(TensorType type);

  // REQUIRES: as many values, or bytes, as the shape has.
  static Array FromBytes(TensorType type, absl::string_view bytes);
  // It keeps these, and does not copy them.
  static Array Holding(TensorType type, std::shared_ptr<char> bytes);
  static Array FromInts(DType dtype, const Shape& shape, const std::vector<int64_t>& values);
  static Array FromFloats(const Shape& shape, const std::vector<float>& values);
  static Array Scalar(DType dtype, double value);

  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return size_; }

  char* data() { return bytes_.get(); }
  const char* data() const { return bytes_.get(); }
  absl::string_view bytes() const { return {data(), static_cast<size_t>(size_ * SizeOf(dtype()))}; }
  template <typename T>
  std::span<T> As() {
    return {reinterpret_cast<T*>(data()), static_cast<size_t>(size_)};
  }
  template <typename T>
  std::span<const T> As() const {
    return {reinterpret_cast<const T*>(data()), static_cast<size_t>(size_)};
  }

  // These convert from any element type. A float read as an integer is truncated and saturated.
  int64_t IntAt(int64_t index) const;
  float FloatAt(int64_t index) const;
  double DoubleAt(int64_t index) const;
  std::vector<int64_t> Ints() const;
  std::vector<float> Floats() const;
  // Wraps around in a narrow integer type.
  void SetInt(int64_t index, int64_t value);
  // Rounds in a floating-point type. In an integer type it is truncated and saturated.
  void SetDouble(int64_t index, double value);

  // The same bytes under another shape.
  Array Reshaped(Shape shape) const;

  // Bit for bit.
  bool operator==(const Array& other) const {
    return type_ == other.type_ && (bytes_ == other.bytes_ || bytes() == other.bytes());
  }

 private:
  Array(TensorType type, std::shared_ptr<char> bytes);

  TensorType type_;
  Shape shape_;  // The same as numbers.
  int64_t size_;
  std::shared_ptr<char> bytes_;
};

// The value that an integer type holds after `value` is stored in it.
int64_t Wrap(int64_t value, DType dtype);

}  // namespace hone
