#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "src/base/text.h"
#include "src/kernels/task/task.h"

namespace hone {
namespace {

std::string TypeName(Task::Type type) { return absl::AsciiStrToLower(Task::Type_Name(type)); }

Task::Type ParseType(absl::string_view name) {
  Task::Type type = Task::NONE;
  return Task::Type_Parse(absl::AsciiStrToUpper(name), &type) ? type : Task::NONE;
}

// Always `count` of them. What does not parse is caught when the key is written back and compared.
Shape Numbers(absl::string_view text, size_t count) {
  Shape numbers;
  for (const absl::string_view part : absl::StrSplit(text, absl::ByAnyChar("x."))) {
    if (!absl::SimpleAtoi(part, &numbers.emplace_back())) numbers.back() = 0;
  }
  numbers.resize(count);
  return numbers;
}

void ParsePart(absl::string_view part, Task& task) {
  Task::Axis& height = *task.mutable_height();
  Task::Axis& width = *task.mutable_width();
  const Shape n = Numbers(part.substr(std::min<size_t>(part.size(), 1)), 4);
  const auto set_both = [&](void (Task::Axis::*set)(int64_t), int64_t of_height, int64_t of_width) {
    (height.*set)(of_height);
    (width.*set)(of_width);
  };
  if (part == "from-nchw") return task.set_input_layout(Task::NCHW);
  if (part == "to-nchw") return task.set_output_layout(Task::NCHW);
  if (part == "wzp") return task.set_weight_zero_point(true);
  if (part == "round8") return task.set_rounds_input(true);
  if (absl::ConsumePrefix(&part, "add-")) return task.set_residual_type(ParseType(part));
  if (absl::ConsumePrefix(&part, "as")) {
    const Shape images = task.op() == Task::DENSE ? Shape{1, 1, Numbers(part, 1)[0]} : Numbers(part, 3);
    return task.mutable_packed_as()->Add(images.begin(), images.end());
  }
  if (const size_t dash = part.find('-'); dash != absl::string_view::npos) {
    task.set_input_type(ParseType(part.substr(0, dash)));
    return task.set_output_type(ParseType(part.substr(dash + 1)));
  }
  switch (part.empty() ? ' ' : part[0]) {
    case 'o': return task.set_output_channels(n[0]);
    case 'n': return task.set_keys(n[0]);
    case 'g': return task.set_groups(n[0]);
    case 'k': return set_both(&Task::Axis::set_kernel, n[0], n[1]);
    case 's': return set_both(&Task::Axis::set_stride, n[0], n[1]);
    case 'd': return set_both(&Task::Axis::set_dilation, n[0], n[1]);
    case 'w': task.set_weight_bits(n[0]); return task.set_weight_block(n[1]);
    case 'p':
      set_both(&Task::Axis::set_pad_before, n[0], n[2]);
      return set_both(&Task::Axis::set_pad_after, n[1], n[3]);
    default: return;
  }
}

}  // namespace

std::string Key(const Task& task) {
  const Task::Axis& h = task.height();
  const Task::Axis& w = task.width();
  std::string key = absl::StrCat(OpName(task), "/");
  if (task.op() != Task::DENSE) absl::StrAppend(&key, task.batch(), "x", h.size(), "x");
  if (!IsProducts(task)) absl::StrAppend(&key, w.size(), "x");
  absl::StrAppend(&key, task.input_channels());
  if (task.keys() != 0) absl::StrAppend(&key, "/n", task.keys());
  absl::StrAppend(&key, "/o", task.output_channels());
  if (task.op() != Task::DENSE && !IsProducts(task)) absl::StrAppend(&key, "/k", h.kernel(), "x", w.kernel());
  if (h.stride() != 1 || w.stride() != 1) absl::StrAppend(&key, "/s", h.stride(), "x", w.stride());
  if (h.dilation() != 1 || w.dilation() != 1) absl::StrAppend(&key, "/d", h.dilation(), "x", w.dilation());
  if ((h.pad_before() | h.pad_after() | w.pad_before() | w.pad_after()) != 0) {
    absl::StrAppend(&key, "/p", h.pad_before(), ".", h.pad_after(), ".", w.pad_before(), ".", w.pad_after());
  }
  if (task.op() == Task::CONV2D && task.groups() != 1) absl::StrAppend(&key, "/g", task.groups());
  absl::StrAppend(&key, "/", TypeName(task.input_type()), "-", TypeName(task.output_type()));
  if (IsBlocked(task)) absl::StrAppend(&key, "/w", task.weight_bits(), "x", task.weight_block());
  if (task.weight_zero_point()) key += "/wzp";
  if (task.rounds_input()) key += "/round8";
  if (task.residual_type() != Task::NONE) absl::StrAppend(&key, "/add-", TypeName(task.residual_type()));
  if (task.input_layout() == Task::NCHW) key += "/from-nchw";
  if (task.output_layout() == Task::NCHW) key += "/to-nchw";
  if (SharesWeights(task)) {
    const auto first = task.packed_as().begin() + (task.op() == Task::DENSE ? task.packed_as_size() - 1 : 0);
    absl::StrAppend(&key, "/as", absl::StrJoin(first, task.packed_as().end(), "x"));
  }
  return key;
}

absl::StatusOr<Task> ParseKey(absl::string_view key) {
  const std::string context = absl::StrCat("'", Printable(key), "' is not a task key");
  const std::vector<absl::string_view> parts = absl::StrSplit(key, '/');
  Task::Op op = Task::CONV2D;
  if (parts.size() < 3 || !Task::Op_Parse(absl::AsciiStrToUpper(parts[0]), &op)) return Invalid(context);
  Shape image = Numbers(parts[1], 4);
  if (op == Task::DENSE) image = {1, 1, image[0], image[1]};

  Task task;
  task.set_op(op);
  if (IsProducts(task)) image = {image[0], image[1], 1, image[2]};
  task.set_batch(image[0]);
  task.mutable_height()->set_size(image[1]);
  task.mutable_width()->set_size(image[2]);
  task.set_input_channels(image[3]);
  task.set_groups(op == Task::DEPTHWISE ? image[3] : 1);
  for (const absl::string_view usual : {"k1x1", "s1x1", "d1x1"}) ParsePart(usual, task);
  for (size_t i = 2; i < parts.size(); ++i) ParsePart(parts[i], task);
  if (Key(task) != key) return Invalid(context);
  HONE_RETURN_IF_ERROR(WithContext(Validate(task), context));
  return task;
}

}  // namespace hone
