#include "src/quantize/samples/images.h"

#include <libexif/exif-data.h>
#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>

#include "absl/strings/ascii.h"
#include "src/base/arithmetic.h"
#include "src/base/files.h"

namespace hone::quantize {
namespace {

constexpr int64_t kMaxPixels = 1 << 27;

bool IsChannelCount(int64_t size) { return size == 1 || size == 3 || size == 4; }

// The shares of the picture's width and height that are kept, around its centre.
std::pair<float, float> KeptShares(int width, int height, const ImageLayout& layout, const ImageOptions& options) {
  if (options.fit == ImageOptions::kStretch) return {1, 1};
  const double scale = std::max(
      {Ratio(layout.width, width), Ratio(layout.height, height), Ratio(options.shorter_side, std::min(width, height))});
  return {static_cast<float>(Ratio(layout.width, width) / scale),
          static_cast<float>(Ratio(layout.height, height) / scale)};
}

// As EXIF numbers them, from 1 for upright to 8.
int OrientationOf(const unsigned char* file, int size) {
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(exif_data_new_from_data(file, size), exif_data_unref);
  const ExifEntry* entry =
      exif == nullptr ? nullptr : exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

// A camera stores the rows of its sensor, and notes how it was held. Each orientation is undone by mirroring the stored
// picture and then, from 5 on, by exchanging its rows and columns.
void TurnUpright(int orientation, stbi_uc* pixels, int& width, int& height, int channels) {
  if (orientation == 1) return;
  const bool mirrors_across = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool mirrors_down = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool transposes = orientation >= 5;
  const std::vector<stbi_uc> stored(pixels, pixels + int64_t{width} * height * channels);
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const int64_t from = (mirrors_down ? height - 1 - y : y) * width + (mirrors_across ? width - 1 - x : x);
      const int64_t to = transposes ? x * height + y : y * width + x;
      std::copy_n(&stored[from * channels], channels, pixels + to * channels);
    }
  }
  if (transposes) std::swap(width, height);
}

}  // namespace

std::optional<ImageLayout> ImageLayout::Of(const Shape& sample) {
  Shape shape = sample;
  while (shape.size() > 3 && shape.front() == 1) shape.erase(shape.begin());
  if (shape.size() == 2) return ImageLayout{shape[0], shape[1], 1};
  if (shape.size() == 3 && IsChannelCount(shape[2])) return ImageLayout{shape[0], shape[1], shape[2]};
  if (shape.size() == 3 && IsChannelCount(shape[0]))
    return ImageLayout{shape[1], shape[2], shape[0], /*channels_first=*/true};
  return std::nullopt;
}

bool IsImageFile(const std::filesystem::path& path) {
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  return extension == ".jpg" || extension == ".jpeg" || extension == ".png" || extension == ".bmp";
}

absl::StatusOr<Array> ReadImage(const std::filesystem::path& path, const ImageLayout& layout,
                                const ImageOptions& options) {
  HONE_ASSIGN_OR_RETURN(const std::string file, ReadFile(path));
  const auto* bytes = reinterpret_cast<const stbi_uc*>(file.data());
  const auto size = static_cast<int>(file.size());
  const auto channels = static_cast<int>(layout.channels);
  int width = 0;
  int height = 0;
  int stored_channels = 0;
  if (stbi_info_from_memory(bytes, size, &width, &height, &stored_channels) != 0 &&
      std::abs(int64_t{width} * height) > kMaxPixels)
    return Invalid("the picture has more than ", kMaxPixels, " pixels; scale it down");
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_memory(bytes, size, &width, &height, &stored_channels, channels), stbi_image_free);
  if (pixels == nullptr || width < 1 || height < 1)
    return Invalid("the picture cannot be decoded; convert it to JPEG, PNG or BMP, or take it out");
  TurnUpright(OrientationOf(bytes, size), pixels.get(), width, height, channels);

  const int64_t count = layout.height * layout.width;
  Array resized({DType::kUInt8, {count * channels}});
  const auto [across, down] = KeptShares(width, height, layout, options);
  if (stbir_resize_region(pixels.get(), width, height, 0, resized.data(), static_cast<int>(layout.width),
                          static_cast<int>(layout.height), 0, STBIR_TYPE_UINT8, channels, STBIR_ALPHA_CHANNEL_NONE, 0,
                          STBIR_EDGE_CLAMP, STBIR_EDGE_CLAMP, STBIR_FILTER_TRIANGLE, STBIR_FILTER_TRIANGLE,
                          STBIR_COLORSPACE_LINEAR, nullptr, (1 - across) / 2, (1 - down) / 2, (1 + across) / 2,
                          (1 + down) / 2) == 0) {
    return absl::ResourceExhaustedError("there is not enough memory to resize the picture");
  }
  Array ordered(resized.type());
  for (int64_t channel = 0; channel < channels; ++channel) {
    const int64_t source = options.bgr && channels >= 3 && channel < 3 ? 2 - channel : channel;
    for (int64_t pixel = 0; pixel < count; ++pixel)
      ordered.data()[layout.channels_first ? channel * count + pixel : pixel * channels + channel] =
          resized.data()[pixel * channels + source];
  }
  return ordered;
}

}  // namespace hone::quantize
