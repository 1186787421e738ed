// Pictures as a model's input.
#pragma once

#include <filesystem>
#include <optional>

#include "src/model/graph/array.h"

namespace hone::quantize {

// How one sample of an input holds a picture.
struct ImageLayout {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  bool channels_first = false;

  // By which axis has 1, 3 or 4 entries, the last if both do. Nothing if neither does.
  static std::optional<ImageLayout> Of(const Shape& sample);
};

struct ImageOptions {
  enum Fit : uint8_t { kStretch, kCrop } fit = kStretch;
  // With kCrop, the picture is first scaled so that its shorter side has this many pixels; 0 is just enough to cover.
  int64_t shorter_side = 0;
  bool bgr = false;
};

// By its extension, in any case.
bool IsImageFile(const std::filesystem::path& path);

// uint8, in the layout's order. Colour becomes grey and grey colour as the layout needs, and alpha is dropped unless it
// has four channels.
absl::StatusOr<Array> ReadImage(const std::filesystem::path& path, const ImageLayout& layout,
                                const ImageOptions& options);

}  // namespace hone::quantize
