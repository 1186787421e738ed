// A user's samples as inputs of a model. They are read again for each pass, so memory does not grow with their number.
#pragma once

#include <functional>

#include "src/model/graph/sized_model.h"
#include "src/quantize/samples/array_stream.h"
#include "src/quantize/samples/images.h"

namespace hone::quantize {

struct SampleOptions {
  ImageOptions images;
  // A float input gets (value - mean) / deviation. Each has one entry, or one for each channel.
  std::vector<float> mean = {0};
  std::vector<float> deviation = {1};
  int64_t most = INT64_MAX;
};

// One run's inputs. The last batch is filled up with repeats.
struct Batch {
  std::vector<Array> inputs;
  int64_t first = 0;  // The number of its first sample.
  int64_t count = 0;  // Without the repeats.
  std::string place;  // Of its last sample, for messages.
};

class Samples {
 public:
  // An .npy or .npz file, a picture, or a folder of those at any depth, which are taken in the order of their paths.
  // Each file of arrays may give the open axes other sizes. Pictures get the usual ones.
  static absl::StatusOr<Samples> Find(const std::filesystem::path& path, const SizedModel& model,
                                      SampleOptions options);

  int64_t count() const;
  int64_t batches() const { return std::ssize(chosen_); }
  int64_t batch_size() const { return batch_size_; }
  // Files of other kinds in the folder.
  int64_t skipped() const { return skipped_; }

  // Those of its batches whose places among them `keeps` takes. Samples keep their numbers.
  Samples Only(const std::function<bool(int64_t place)>& keeps) const;
  // No more than so many batches, evenly spread.
  Samples AtMost(int64_t most) const;

  // `is_enough` is asked before each batch.
  absl::Status ForEach(const std::function<absl::Status(const Batch&)>& visit,
                       const std::function<bool()>& is_enough) const;

 private:
  struct Input {
    std::string name;
    DType dtype;
    Shape sample;               // Without the batch axis, and with the usual sizes of open ones.
    std::vector<bool> is_open;  // For each of those axes.

    // For a file of this shape.
    Shape SampleIn(const Shape& stack) const;
    std::string alias;
  };
  // A stream and the shape of a sample for each input, and the number of samples.
  struct OpenFile {
    std::vector<ArrayStream> streams;
    std::vector<Shape> samples;
    int64_t count = 0;
  };
  class Batcher;

  void DescribeInputs(const SizedModel& model);
  absl::Status CheckNormalizing() const;
  absl::Status ListFiles(const std::filesystem::path& path);
  absl::StatusOr<OpenFile> Open(const std::filesystem::path& path) const;
  absl::StatusOr<ImageLayout> Layout() const;
  absl::Status ReadFrom(const std::filesystem::path& path, Batcher& batcher) const;
  absl::Status Store(const Array& values, size_t input, int64_t row, Array& batch) const;

  SampleOptions options_;
  std::vector<Input> inputs_;
  std::vector<std::filesystem::path> files_;
  bool is_batched_ = false;
  int64_t batch_size_ = 1;
  int64_t count_ = 0;  // In the files.
  IntList chosen_;     // The numbers of batches, in order.
  int64_t skipped_ = 0;
};

}  // namespace hone::quantize
