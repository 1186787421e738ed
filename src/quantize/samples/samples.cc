#include "src/quantize/samples/samples.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "src/base/arithmetic.h"
#include "src/base/text.h"
#include "src/model/graph/nesting.h"

namespace hone::quantize {
namespace {

namespace fs = std::filesystem;

bool IsArrayFile(const fs::path& path) {
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  return extension == ".npy" || extension == ".npz";
}

// Axes of size 1 do not matter, and any before those of one sample count samples.
std::optional<int64_t> SamplesIn(Shape stack, Shape sample) {
  std::erase(stack, 1);
  std::erase(sample, 1);
  if (stack.size() < sample.size() || !std::equal(sample.rbegin(), sample.rend(), stack.rbegin())) return std::nullopt;
  const int64_t leading = std::ssize(stack) - std::ssize(sample);
  return leading > 2 ? std::nullopt : std::optional(Product(stack, 0, leading));
}

auto FindStream(const std::vector<ArrayStream>& streams, const std::string& input, size_t index, size_t inputs) {
  const auto is_usable = [](const ArrayStream& stream) { return stream.usable().ok(); };
  if (inputs == 1 && streams.size() == 1) return streams.begin();
  const bool is_named = std::ranges::count(streams, input, &ArrayStream::name) > 0;
  if (inputs == 1 && !is_named && std::ranges::count_if(streams, is_usable) == 1)
    return std::ranges::find_if(streams, is_usable);
  const auto by_name = std::ranges::find(streams, input, &ArrayStream::name);
  return by_name != streams.end() ? by_name
                                  : std::ranges::find(streams, absl::StrCat("arr_", index), &ArrayStream::name);
}

}  // namespace

// The axes are matched from the end, since a file may have others in front to count its samples.
Shape Samples::Input::SampleIn(const Shape& stack) const {
  Shape own = sample;
  for (size_t from_end = 1; from_end <= std::min(own.size(), stack.size()); ++from_end) {
    if (is_open[own.size() - from_end]) own[own.size() - from_end] = stack[stack.size() - from_end];
  }
  return own;
}

void Samples::DescribeInputs(const SizedModel& model) {
  const std::vector<TensorType> types = model.TypesAt(&Graph::inputs, model.usual_sizes);
  const auto first_size = [](const TensorType& type) { return type.rank() < 2 ? 0 : type.shape[0].known_value(); };
  is_batched_ = first_size(types[0]) > 0 &&
                std::ranges::count(types, first_size(types[0]), first_size) == std::ssize(types) &&
                !LoopsAlongFirstAxis(model.graph());
  batch_size_ = is_batched_ ? first_size(types[0]) : 1;
  for (size_t i = 0; i < types.size(); ++i) {
    Input& input = inputs_.emplace_back(Input{model.graph().inputs[i].name, types[i].dtype});
    input.alias = model.graph().inputs[i].alias;
    const SizeList declared = model.ShapeOfInput(i);
    for (int64_t axis = is_batched_ ? 1 : 0; axis < types[i].rank(); ++axis) {
      input.sample.push_back(types[i].shape[axis].known_value());
      input.is_open.push_back(!declared[axis].known());
    }
  }
}

absl::StatusOr<ImageLayout> Samples::Layout() const {
  const std::optional<ImageLayout> layout = inputs_.size() == 1 ? ImageLayout::Of(inputs_[0].sample) : std::nullopt;
  if (layout) return *layout;
  return Invalid(
      "pictures, and --mean or --std by channel, need a model whose one input has 1, 3 or 4 channels. Prepare the "
      "samples as arrays");
}

absl::Status Samples::CheckNormalizing() const {
  if (options_.mean == std::vector<float>{0} && options_.deviation == std::vector<float>{1}) return absl::OkStatus();
  if (inputs_.size() != 1 || !IsFloat(inputs_[0].dtype))
    return Invalid("--mean and --std are for a model with one input, which is float");
  if (std::ranges::count(options_.deviation, 0) > 0) return Invalid("--std cannot be 0");
  for (const std::vector<float>& values : {options_.mean, options_.deviation}) {
    if (values.size() == 1) continue;
    HONE_ASSIGN_OR_RETURN(const ImageLayout layout, Layout());
    if (std::ssize(values) != layout.channels)
      return Invalid("--mean and --std take one value, or one for each of the input's ",
                     Count(layout.channels, "channel"));
  }
  return absl::OkStatus();
}

absl::Status Samples::ListFiles(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) {
    files_ = {path};
    return fs::is_regular_file(path, error) ? absl::OkStatus() : Invalid("there is no such file or folder");
  }
  std::set<fs::path> entered = {fs::canonical(path, error)};  // A link may lead back up.
  for (fs::recursive_directory_iterator entry(path, fs::directory_options::follow_directory_symlink, error), end;
       !error && entry != end; entry.increment(error)) {
    std::error_code dangling;
    const bool hidden = entry->path().filename().string().starts_with('.');
    if (hidden) entry.disable_recursion_pending();
    if (entry->is_directory(dangling)) {
      if (!hidden && !entered.insert(fs::canonical(*entry, dangling)).second) entry.disable_recursion_pending();
      continue;
    }
    const bool usable =
        !hidden && entry->is_regular_file(dangling) && (IsArrayFile(entry->path()) || IsImageFile(entry->path()));
    if (usable) files_.push_back(entry->path());
    skipped_ += usable ? 0 : 1;
  }
  std::ranges::sort(files_);
  return error ? Invalid("the folder cannot be read: ", error.message()) : absl::OkStatus();
}

absl::StatusOr<Samples::OpenFile> Samples::Open(const fs::path& path) const {
  HONE_ASSIGN_OR_RETURN(std::vector<ArrayStream> streams, ArrayStream::OpenAll(path));
  OpenFile file;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Input& input = inputs_[i];
    const bool has_alias = !input.alias.empty() && std::ranges::count(streams, input.alias, &ArrayStream::name) > 0;
    const auto stream = FindStream(streams, has_alias ? input.alias : input.name, i, inputs_.size());
    if (stream == streams.end()) {
      return Invalid("it has no array for input '", input.name,
                     "'. Write an .npz file with numpy.savez, whose arrays are named or ordered as the inputs: '",
                     absl::StrJoin(inputs_, "', '", [](std::string* out, const Input& each) { *out += each.name; }),
                     "'");
    }
    HONE_RETURN_IF_ERROR(stream->usable());
    const std::optional<int64_t> count =
        SamplesIn(stream->shape(), file.samples.emplace_back(input.SampleIn(stream->shape())));
    if (!count) {
      return Invalid("its shape ", ToString(stream->shape()), " is no stack of samples for input '", input.name,
                     "', which are ", ToString(input.sample),
                     ". Transpose or resize them, or give the model another size with --shape");
    }
    if (i > 0 && *count != file.count)
      return Invalid("it has ", Count(file.count, "sample"), " for input '", inputs_[0].name, "', and ", *count,
                     " for '", input.name, "'");
    file.count = *count;
    file.streams.push_back(*stream);
  }
  return file;
}

absl::StatusOr<Samples> Samples::Find(const fs::path& path, const SizedModel& model, SampleOptions options) {
  const Graph& graph = model.graph();
  if (graph.inputs.empty() ||
      std::ranges::any_of(graph.inputs, [&](const Port& port) { return graph.type(port.tensor).is_empty(); }))
    return Invalid("the model has no input that samples could fill");
  Samples samples;
  samples.options_ = std::move(options);
  samples.DescribeInputs(model);
  HONE_RETURN_IF_ERROR(samples.CheckNormalizing());
  HONE_RETURN_IF_ERROR(WithContext(samples.ListFiles(path), path.string()));
  for (size_t i = 0; i < samples.files_.size() && samples.count_ < samples.options_.most; ++i) {
    const fs::path& file = samples.files_[i];
    const absl::StatusOr<OpenFile> open = IsImageFile(file) ? OpenFile{.count = 1} : samples.Open(file);
    HONE_RETURN_IF_ERROR(
        WithContext(IsImageFile(file) ? samples.Layout().status() : open.status(), Printable(file.string())));
    samples.count_ += std::min(open->count, samples.options_.most - samples.count_);
  }
  if (samples.count_ == 0)
    return Invalid(path.string(), ": there are no samples. Give .npy or .npz files, or JPEG, PNG or BMP pictures");
  samples.chosen_ = Iota(CeilDiv(samples.count_, samples.batch_size_));
  return samples;
}

int64_t Samples::count() const {
  const int64_t repeats = chosen_.empty() ? 0 : std::max<int64_t>((chosen_.back() + 1) * batch_size_ - count_, 0);
  return batches() * batch_size_ - repeats;
}

Samples Samples::Only(const std::function<bool(int64_t place)>& keeps) const {
  Samples part = *this;
  part.chosen_.clear();
  for (int64_t place = 0; place < batches(); ++place) {
    if (keeps(place)) part.chosen_.push_back(chosen_[place]);
  }
  return part;
}

Samples Samples::AtMost(int64_t most) const {
  return Only([&](int64_t place) { return place * most % batches() < most; });
}

// Takes the samples of all files in turn, and hands on the batches that are chosen.
class Samples::Batcher {
 public:
  Batcher(const Samples& samples, const std::function<absl::Status(const Batch&)>& visit,
          const std::function<bool()>& is_enough)
      : samples_(samples), visit_(visit), is_enough_(is_enough), wanted_(samples.chosen_) {
    batch_.inputs.resize(samples.inputs_.size());
  }

  bool is_done() const { return wanted_.empty(); }
  bool wants_next() const { return !is_done() && next_ / samples_.batch_size_ == wanted_.front(); }
  void Skip() { ++next_; }

  // REQUIRES: it wants the sample.
  absl::Status Add(const std::vector<Array>& sample, const std::string& place) {
    HONE_CHECK(wants_next());
    HONE_RETURN_IF_ERROR(WithContext(MakeRoomFor(sample), place));
    const int64_t batch_size = samples_.batch_size_;
    const bool is_last = ++next_ == samples_.count_;
    ++batch_.count;
    for (int64_t row = batch_.count - 1; row < (is_last ? batch_size : batch_.count); ++row) {
      for (size_t i = 0; i < sample.size(); ++i)
        HONE_RETURN_IF_ERROR(WithContext(samples_.Store(sample[i], i, row, batch_.inputs[i]), place));
    }
    if (!is_last && batch_.count < batch_size) return absl::OkStatus();
    batch_.first = next_ - batch_.count;
    batch_.place = place;
    HONE_RETURN_IF_ERROR(visit_(batch_));
    batch_.count = 0;
    wanted_ = wanted_.subspan(1);
    if (!is_done() && is_enough_()) wanted_ = {};
    return absl::OkStatus();
  }

 private:
  absl::Status MakeRoomFor(const std::vector<Array>& sample) {
    for (size_t i = 0; i < sample.size(); ++i) {
      TensorType type = {samples_.inputs_[i].dtype, sample[i].shape()};
      if (samples_.is_batched_) type.shape.insert(type.shape.begin(), samples_.batch_size_);
      if (batch_.inputs[i].type() == type) continue;
      if (batch_.count > 0) return Invalid("its size is not that of the others in its batch of ", samples_.batch_size_);
      HONE_RETURN_IF_ERROR(CheckLimits(type));
      batch_.inputs[i] = Array(type);
    }
    return absl::OkStatus();
  }

  const Samples& samples_;
  const std::function<absl::Status(const Batch&)>& visit_;
  const std::function<bool()>& is_enough_;
  std::span<const int64_t> wanted_;  // The batches that are still to come.
  int64_t next_ = 0;                 // The number of the next sample.
  Batch batch_;
};

absl::Status Samples::ReadFrom(const fs::path& path, Batcher& batcher) const {
  const std::string name = Printable(path.string());
  if (IsImageFile(path) && !batcher.wants_next()) {
    batcher.Skip();
    return absl::OkStatus();
  }
  if (IsImageFile(path)) {
    HONE_ASSIGN_OR_RETURN(const ImageLayout layout, Layout());
    const absl::StatusOr<Array> pixels = ReadImage(path, layout, options_.images);
    return pixels.ok() ? batcher.Add({pixels->Reshaped(inputs_[0].sample)}, name) : WithContext(pixels.status(), name);
  }
  absl::StatusOr<OpenFile> file = Open(path);
  HONE_RETURN_IF_ERROR(WithContext(file.status(), name));
  for (int64_t index = 0; index < file->count && !batcher.is_done(); ++index) {
    const std::string place = file->count == 1 ? name : absl::StrCat(name, ", sample ", index);
    std::vector<Array> sample;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const absl::StatusOr<Array> values = file->streams[i].Read(Product(file->samples[i]));
      HONE_RETURN_IF_ERROR(WithContext(values.status(), place));
      sample.push_back(values->Reshaped(file->samples[i]));
    }
    if (batcher.wants_next()) {
      HONE_RETURN_IF_ERROR(batcher.Add(sample, place));
    } else {
      batcher.Skip();
    }
  }
  return absl::OkStatus();
}

absl::Status Samples::Store(const Array& values, size_t input, int64_t row, Array& batch) const {
  const ImageLayout layout = ImageLayout::Of(values.shape()).value_or(ImageLayout{1, 1, 1});
  const int64_t run = layout.channels_first ? layout.height * layout.width : 1;
  for (int64_t i = 0; i < values.size(); ++i) {
    const auto channel = static_cast<size_t>(i / run);
    const float value = (values.FloatAt(i) - options_.mean[channel % options_.mean.size()]) /
                        options_.deviation[channel % options_.deviation.size()];
    if (!std::isfinite(value))
      return Invalid("there is ", std::isnan(value) ? "a NaN" : "an infinity", " for input '", inputs_[input].name,
                     "'. Mend the sample, or take it out");
    if (IsFloatingPoint(batch.dtype())) {
      batch.SetDouble(row * values.size() + i, value);
      continue;
    }
    batch.SetInt(row * values.size() + i, values.IntAt(i));
    if (batch.FloatAt(row * values.size() + i) != value)
      return Invalid("input '", inputs_[input].name, "' is ", Name(batch.dtype()), ", which cannot hold ", value);
  }
  return absl::OkStatus();
}

absl::Status Samples::ForEach(const std::function<absl::Status(const Batch&)>& visit,
                              const std::function<bool()>& is_enough) const {
  Batcher batcher(*this, visit, is_enough);
  for (const fs::path& file : files_) {
    if (!batcher.is_done()) HONE_RETURN_IF_ERROR(ReadFrom(file, batcher));
  }
  return batcher.is_done() ? absl::OkStatus() : Invalid("the samples changed while they were being read");
}

}  // namespace hone::quantize
