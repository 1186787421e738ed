#include "src/model/import/input_sizes.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "src/base/text.h"

namespace hone {
namespace {

// Empty if the axis has none.
std::string NameOf(const DeclaredInput& input, size_t axis) {
  if (axis < input.axis_names.size() && !input.axis_names[axis].empty()) return input.axis_names[axis];
  return axis == 0 ? "batch" : "";
}

bool IsUnknown(const DeclaredInput& input, size_t axis) { return axis >= input.shape.size() || input.shape[axis] < 0; }

std::string Describe(const DeclaredInput& input) { return absl::StrCat("input '", Printable(input.name), "'"); }

bool HoldsImages(const DeclaredInput& input) {
  constexpr size_t kRankOfImages = 4;
  return input.shape.size() >= kRankOfImages;
}

// Exporters write these where they know nothing.
bool IsPlaceholder(const std::string& name) {
  return std::ranges::none_of(name, absl::ascii_isalpha) || name == "None" || name == "unk" || name == "unknown" ||
         name == "dynamic";
}

AxisSizes Only(int64_t size) { return {{size, size}}; }

}  // namespace

const Shape* InputSizes::ArrayShape() const {
  const std::optional<size_t> array = FindArray(array_names_, input_names_);
  return array ? &options_.array_shapes[*array] : nullptr;
}

std::optional<AxisSizes> InputSizes::SizesOf(const DeclaredInput& input, size_t axis,
                                             const std::vector<AxisSizes>* given) {
  const std::string name = IsUnknown(input, axis) ? NameOf(input, axis) : "";
  if (!name.empty()) axis_names_.insert(name);
  const auto by_name = options_.sizes.dims.find(name);
  const bool is_named = !name.empty() && by_name != options_.sizes.dims.end();
  if (given != nullptr && is_named) {
    notices_.push_back(absl::StrCat("both --dim and --shape give ", Printable(name), " of ", Describe(input), ", and ",
                                    SizesText((*given)[axis]), " from --shape is used"));
  }
  if (given != nullptr) return (*given)[axis];
  if (is_named) return by_name->second;
  if (!IsUnknown(input, axis)) return Only(input.shape[axis]);

  const std::optional<int64_t>& most_batch = options_.sizes.most_batch;
  if (options_.sizes.any_size && (axis > 0 || !most_batch)) return AxisSizes{kAnySize};
  // If the array has too few axes, its reader says so.
  if (const Shape* array = ArrayShape()) return Only(axis < array->size() ? (*array)[axis] : 1);
  if (axis > 0) return std::nullopt;
  if (most_batch.value_or(1) == 1 && !options_.sizes.any_size) {
    notices_.push_back(absl::StrCat(Describe(input), " has an unknown batch size, so 1 is used; --dim ",
                                    ShellWord(Printable(name) + "=1..32"), " or --shape sets others"));
  }
  return AxisSizes{{1, most_batch.value_or(1)}};
}

// Axes that have one name and equal sizes are one. Where the file has no name, the axis's place stands for one. Of axes
// that nobody gave sizes, only those of different inputs with a real name are one: the graph will say if others must
// be.
int64_t InputSizes::OpenAxisFor(const DeclaredInput& input, size_t axis, const AxisSizes& sizes,
                                const IntList& own_axes) {
  // A decoder has an input for each layer's cache, so beyond this many, unnamed axes go by their place again.
  constexpr size_t kMostSeparateAxes = 20;
  const std::string given_name = axis < input.axis_names.size() ? input.axis_names[axis] : "";
  const bool is_named = !IsPlaceholder(given_name);
  std::string name = is_named ? Printable(given_name) : axis == 0 ? "batch" : absl::StrCat("axis", axis);
  // What only the branch that is not taken reads may have any size. A merged decoder's first step has such caches.
  if (is_named && axis > 0 && input.only_branch >= 0 &&
      branch_of_name_.emplace(name, input.only_branch).first->second != input.only_branch)
    name += ".other_branch";
  if (const auto namesake = std::ranges::find(axes_, name, &OpenAxis::name); namesake != axes_.end()) {
    const int64_t number = namesake - axes_.begin();
    const bool may_differ = is_named ? std::ranges::count(own_axes, number) > 0 : axes_.size() < kMostSeparateAxes;
    if (namesake->sizes == sizes && (sizes != AxisSizes{kAnySize} || !may_differ)) return number;
    name = absl::StrCat(Printable(input.name), ".", name);
    if (std::ranges::count(axes_, name, &OpenAxis::name) > 0) absl::StrAppend(&name, ".", axis);
  }
  const auto number = static_cast<int>(axes_.size());
  // The caches of a decoder have four axes too, but their last is known and not a few channels.
  constexpr int64_t kMostChannels = 4;
  const bool is_side = HoldsImages(input) && input.shape.back() <= kMostChannels;
  axes_.push_back({name, sizes, axis == 0 ? OpenAxis::kBatch : is_side ? OpenAxis::kSide : OpenAxis::kLength});
  const SizeRange range = sizes[number < std::ssize(region_) ? region_[number] : 0];
  symbols_.push_back(number < kMaxOpenAxes ? Size::Symbol(number, range, name) : 1);
  return number;
}

bool InputSizes::has_lists() const {
  return std::ranges::any_of(axes_, [](const OpenAxis& axis) { return axis.sizes.size() > 1; });
}

std::string InputSizes::DescribeRegion() const {
  std::vector<std::string> parts;
  for (size_t i = 0; i < axes_.size(); ++i)
    parts.push_back(absl::StrCat(axes_[i].name, "=", SizesText({symbols_[i].range()})));
  return absl::StrJoin(parts, ", ");
}

void InputSizes::NoteMissing(const DeclaredInput& input, const std::vector<size_t>& axes) {
  const int64_t example = HoldsImages(input) ? 224 : 128;
  std::vector<std::string> declared;
  Shape filled = input.shape;
  for (size_t axis = 0; axis < filled.size(); ++axis) {
    const std::string name = NameOf(input, axis).empty() ? "?" : Printable(NameOf(input, axis));
    declared.push_back(filled[axis] < 0 ? name : absl::StrCat(filled[axis]));
    if (filled[axis] < 0) filled[axis] = axis == 0 ? 1 : example;
  }
  unsettled_.push_back(absl::StrCat(Describe(input), " has shape ", absl::StrJoin(declared, " x ")));
  if (std::ranges::any_of(axes, [&](size_t axis) { return NameOf(input, axis).empty(); })) {
    missing_flags_.push_back("--shape " + ShellWord(absl::StrCat(Printable(input.name), "=", ToString(filled))));
    return;
  }
  for (const size_t axis : axes) {
    const std::string flag = "--dim " + ShellWord(absl::StrCat(Printable(NameOf(input, axis)), "=", example));
    if (std::ranges::count(missing_flags_, flag) == 0) missing_flags_.push_back(flag);
  }
}

absl::StatusOr<InputSizes::Settled> InputSizes::Settle(const DeclaredInput& input) {
  const auto& shapes = options_.sizes.shapes;
  auto found = shapes.find(input.name);
  if (found == shapes.end() && !input.alias.empty()) found = shapes.find(input.alias);
  if (found == shapes.end() && input_names_.empty()) found = shapes.find("");
  const std::vector<AxisSizes>* given = found == shapes.end() ? nullptr : &found->second;
  ReplaceAlias(array_names_, input.alias, input_names_.emplace_back(Printable(input.name)));
  aliases_.insert(input.alias);

  size_t rank = given != nullptr ? given->size() : input.shape.size();
  if (input.rank == DeclaredInput::kKnown && rank != input.shape.size())
    return SizesError(Describe(input), " has shape ", ToString(input.shape),
                      ", and --shape gives another number of axes");
  if (input.rank == DeclaredInput::kUnknown && given == nullptr) {
    if (const Shape* array = ArrayShape()) {
      rank = array->size();
    } else {
      unsettled_.push_back(Describe(input) + " has no shape");
      missing_flags_.push_back("--shape " + ShellWord(Printable(input.name) + "=1x224x224x3"));
    }
  }

  Settled settled;
  std::vector<size_t> missing;
  for (size_t axis = 0; axis < rank; ++axis) {
    const std::optional<AxisSizes> found_sizes = SizesOf(input, axis, given);
    if (!found_sizes) missing.push_back(axis);
    const AxisSizes sizes = found_sizes.value_or(Only(1));
    const int64_t open = IsFixed(sizes) ? -1 : OpenAxisFor(input, axis, sizes, settled.open_axes);
    settled.open_axes.push_back(open);
    settled.shape.push_back(open < 0 ? sizes[0].least : symbols_[open]);
  }
  if (!missing.empty()) NoteMissing(input, missing);
  return settled;
}

absl::Status InputSizes::Finish() const {
  const std::string inputs = absl::StrJoin(input_names_, "', '");
  for (const auto& [name, shape] : options_.sizes.shapes) {
    if (name.empty() && input_names_.size() != 1)
      return SizesError("--shape needs NAME= before the sizes, since the inputs are '", inputs, "'");
    if (!name.empty() && std::ranges::count(input_names_, Printable(name)) == 0 && !aliases_.contains(name) &&
        !options_.allow_other_shapes)
      return SizesError("--shape names '", Printable(name), "', but the inputs are '", inputs, "'");
  }
  for (const auto& [name, sizes] : options_.sizes.dims) {
    if (axis_names_.contains(name) || options_.allow_other_shapes) continue;
    return SizesError(
        "--dim names '", Printable(name), "', but the file leaves ",
        axis_names_.empty() ? "no named axis" : "only '" + Printable(absl::StrJoin(axis_names_, "', '")) + "'",
        " open. --shape sets the sizes of any input");
  }
  if (!unsettled_.empty()) {
    return SizesError(
        "the model needs sizes:\n  ", absl::StrJoin(unsettled_, "\n  "), "\nGive them, as in:\n  ",
        absl::StrJoin(missing_flags_, " "),
        "\nIn --dim and in --shape, a size may also be a range such as 1..512, or a list such as 224,320. "
        "--open all leaves them all open");
  }
  if (std::ssize(axes_) > kMaxOpenAxes)
    return SizesError("at most ", kMaxOpenAxes, " axes can be open; fix the others");
  return absl::OkStatus();
}

}  // namespace hone
