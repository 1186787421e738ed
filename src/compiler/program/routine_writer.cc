#include "src/compiler/program/routine_writer.h"

#include "src/kernels/schedule/threads.h"
#include "src/model/graph/nesting.h"

namespace hone {
namespace {

using runtime::Check;
using runtime::Number;
using runtime::Operand;

constexpr const char* kNeedsRoom = "the tensors whose sizes depend on data need more room than this run was given";

// Stands for a value in a message; see runtime/report.h.
std::string MarkFor(int slot) { return {runtime::kNumberMark, static_cast<char>(slot + 1)}; }

}  // namespace

RoutineWriter::RoutineWriter(Program& program, const Graph& graph, ConstantPool& constants, const Placement& placement,
                             std::optional<Size> room, int threads)
    : program_(program),
      graph_(graph),
      constants_(constants),
      room_(room),
      threads_(threads),
      first_call_(std::ssize(program.calls)),
      first_operand_(std::ssize(program.operands)),
      growing_buffers_(placement.growing_buffers) {
  for (const Size& bytes : placement.buffer_bytes) buffers_.push_back({bytes});
  // These keep their places while their sizes change, so each gets all the room.
  for (const int buffer : growing_buffers_) buffers_[buffer].bytes = room_.value_or(buffers_[buffer].bytes);
  AddRequirements(/*point=*/0, Nesting(graph).DueOnEntering(/*body=*/0));
}

Place RoutineWriter::AddBuffer(const Size& bytes) {
  buffers_.push_back({bytes});
  return {Operand::kWorkspace, static_cast<int>(buffers_.size() - 1)};
}

void RoutineWriter::Use(int buffer, int64_t first, int64_t last) {
  buffers_[buffer].first = std::min(buffers_[buffer].first, first);
  buffers_[buffer].last = last;
}

std::span<Operand> RoutineWriter::OperandsOf(const runtime::Call& call) {
  return std::span(program_.operands).subspan(call.first_operand, call.operand_count);
}

// Whether the bytes of image i are the same ones for every other call of which this holds.
bool RoutineWriter::KeepsImagesApart(const std::vector<Place>& places, const Size& images) const {
  return std::ranges::all_of(places, [&](const Place& place) {
    if (place.space != Operand::kWorkspace) return place.space == Operand::kConstants || place.space == Operand::kInput;
    const bool starts_in_first = place.offset.known() && place.offset.known_value() < place.image_bytes;
    return starts_in_first && (buffers_[place.index].bytes - images * place.image_bytes).known();
  });
}

// Turns the calls into a loop over the images, whose inner tensors hold only one and so stay in the cache:
//
//   before   a(0) a(1) a(2)  b(0) b(1) b(2)
//   after    a(0) b(0)  a(1) b(1)  a(2) b(2)
void RoutineWriter::RunImageByImage(int64_t first, int64_t end, const Size& images) {
  std::map<int, int64_t> inner;  // The bytes of an image, by buffer.
  flow_.RepeatCalls(first, end, numbers_.Of(images));
  for (runtime::Call& call : std::span(program_.calls).subspan(first, end - first)) {
    call.pieces = 1;
    for (Operand& operand : OperandsOf(call)) {
      operand.step = std::exchange(operand.piece_bytes, 0);
      if (operand.space != Operand::kWorkspace) continue;
      if (buffers_[operand.port].first >= first && buffers_[operand.port].last < end)
        inner[operand.port] = std::exchange(operand.step, 0);
    }
  }
  for (const runtime::Call& call : std::span(program_.calls).subspan(first, end - first)) {
    for (const Operand& operand : OperandsOf(call)) {
      if (operand.space != Operand::kWorkspace || inner.contains(operand.port)) continue;
      Use(operand.port, first, std::max(buffers_[operand.port].last, end - 1));
    }
  }
  for (const auto& [buffer, image_bytes] : inner)
    buffers_[buffer].bytes = buffers_[buffer].bytes - (images - 1) * image_bytes;
}

void RoutineWriter::FindStretchesOfImages() {
  for (auto first = images_of_call_.begin(); first != images_of_call_.end();) {
    int64_t end = first->first;
    auto next = first;
    for (; next != images_of_call_.end() && next->first == end && next->second == first->second; ++next) {
      if (next != first && flow_.IsFirstOfRow(end)) break;
      ++end;
    }
    if (end - first->first > 1) RunImageByImage(first->first, end, first->second);
    first = next;
  }
}

void RoutineWriter::AddCall(int kernel, std::vector<Place> places, const CallWork& work, CallInfo info,
                            const CallPieces& pieces) {
  const KernelCode nothing = {.operand_count = static_cast<int>(places.size())};
  const KernelCode& code = kernel == runtime::kNoKernel ? nothing : program_.kernels[kernel];
  if (code.reads_sizes) places.push_back({Operand::kSizes});
  HONE_CHECK(std::ssize(places) == code.operand_count && code.operand_count <= runtime::kMaxOperands + 1);
  const int64_t number = std::ssize(program_.calls);
  // Threads do better to take whole images of each call.
  if (pieces.are_images && threads_ == 1 && loop_starts_.empty() && KeepsImagesApart(places, pieces.count))
    images_of_call_.emplace(number, pieces.count);
  const bool is_chosen = work.threads > 0 && work.of_piece.known();
  const int64_t threads = is_chosen ? std::min<int64_t>(work.threads, threads_) : threads_;
  const int64_t most_parts =
      std::clamp<int64_t>((Size(code.units.most()) * pieces.count.most()).known_value(), 1, threads);
  const auto parts_for = [&](const Size& amount) {
    return ThreadsWorthWaking(FloorDivide(amount, work.worth_a_thread), most_parts);
  };
  Size parts = most_parts;
  if (most_parts > 1 && !is_chosen && parts_for(work.of_piece.least()) != most_parts)
    parts = parts_for(pieces.are_images ? work.of_piece * pieces.count : work.of_piece);
  program_.most_parts = std::max(program_.most_parts, std::min(parts.most(), most_parts));
  program_.calls.push_back({.kernel = kernel,
                            .first_operand = static_cast<int32_t>(program_.operands.size()),
                            .operand_count = code.operand_count,
                            .pieces = numbers_.Of(pieces.count),
                            .units = numbers_.Of(code.units),
                            .parts = numbers_.Of(parts),
                            .scratch_bytes = numbers_.Of(code.scratch_bytes),
                            .message = runtime::kNoMessage});
  flow_.AddCall(number);
  scratch_of_call_.push_back(buffers_.size());
  buffers_.push_back({std::min(parts.most(), most_parts) * code.scratch_bytes, number, number});
  for (const Place& place : places) {
    program_.operands.push_back(
        {place.space, place.index, numbers_.Of(place.offset), numbers_.Of(place.step), place.image_bytes});
    if (place.space == Operand::kWorkspace) Use(place.index, number, number);
  }
  if (info.origins.empty()) info.origins = origins_;
  program_.call_infos.push_back(std::move(info));
}

void RoutineWriter::ReportBadIndexAt(const Origin& origin) {
  ReportFailureAt(origin, DescribeBadIndex(MarkFor(runtime::kIndexSlot), MarkFor(runtime::kExtentSlot)));
}

void RoutineWriter::ReportFailureAt(const Origin& origin, const std::string& cause) {
  program_.calls.back().checks_indices = 1;
  program_.calls.back().message = constants_.AddMessage(absl::StrCat(origin.Describe(), ": ", cause));
}

void RoutineWriter::BeginLoop(const op::Loop& loop) {
  loop_starts_.push_back(std::ssize(program_.calls));
  flow_.BeginLoop(loop.is_conditional, numbers_.Of(loop.turns),
                  loop.is_open_ended() ? op::Loop::kUsualTurns : INT64_MAX);
}

void RoutineWriter::EndLoop(const std::vector<Place>& carried) {
  const int64_t start = loop_starts_.back();
  loop_starts_.pop_back();
  flow_.End();
  // No call before the loop touches a carried value that starts empty.
  for (const Place& place : carried) Use(place.index, start, std::ssize(program_.calls) - 1);
  // What came from outside is needed again in the next turn, and a stack holds the results of the earlier ones.
  for (const runtime::Call& call : std::span(program_.calls).subspan(start)) {
    for (const Operand& operand : OperandsOf(call)) {
      if (operand.space == Operand::kWorkspace && (buffers_[operand.port].first < start || operand.step != 0))
        Use(operand.port, start, std::ssize(program_.calls) - 1);
    }
  }
}

void RoutineWriter::AddCheck(size_t point, Check::Kind kind, Number a, Number b, const std::string& message) {
  checks_[point].push_back({kind, a, b, constants_.AddMessage(message)});
}

void RoutineWriter::AddCheckOfStage(int stage, Check::Kind kind, Number a, Number b, const std::string& message) {
  for (auto [entry, end] = points_of_stage_.equal_range(stage); entry != end; ++entry)
    AddCheck(entry->second, kind, a, b, message);
}

void RoutineWriter::AddRequirements(size_t point, const std::vector<const Requirement*>& requirements) {
  for (const Requirement* requirement : requirements) {
    const auto& [surplus, is_exact] = requirement->comparison;
    AddCheck(point, is_exact ? Check::kEqual : Check::kAtMost, 0, numbers_.Of(surplus),
             DescribeUnmet(graph_, *requirement, MarkFor));
  }
}

void RoutineWriter::AddChecks(const std::vector<const Requirement*>& requirements, const std::vector<int>& symbols) {
  if (requirements.empty() && symbols.empty()) return;
  const size_t point = checks_.size();
  checks_.emplace_back();
  flow_.AddChecks(symbols.empty() ? runtime::Instruction::kCheck : runtime::Instruction::kResize,
                  static_cast<int64_t>(point));
  AddRequirements(point, requirements);
  for (const int symbol : symbols) points_of_stage_.emplace(symbol + 1 - kMaxOpenAxes, point);
}

void RoutineWriter::CheckRoomAt(const Place& place, const Size& bytes) {
  const bool has_the_room = place.space == Operand::kOutput
                                ? graph_.type(graph_.outputs[place.index].tensor).shape.depends_on_data()
                                : place.space == Operand::kWorkspace && growing_buffers_.contains(place.index);
  if (!room_ || !has_the_room) return;
  flow_.AddChecks(runtime::Instruction::kCheck, std::ssize(checks_));
  checks_.emplace_back();
  AddCheck(checks_.size() - 1, Check::kFitsRoom, numbers_.Of(place.offset + bytes), numbers_.Of(*room_), kNeedsRoom);
}

// Without an axis for room, every tensor whose size depends on data has a bound, and gets that much. A kernel's scratch
// may also follow an open axis. It gets what it needs for the most data, and a check covers the rest.
void RoutineWriter::ReserveForMostData() {
  std::map<int, Size> most_defined;
  for (int i = 0; i < std::ssize(graph_.sizes.defined); ++i)
    most_defined[kMaxOpenAxes + i] = graph_.sizes.defined[i].most();
  Substitution with_most_data = Substituting(most_defined);
  for (Lifetime& buffer : buffers_) {
    const Size bytes = buffer.bytes;
    if (!bytes.depends_on_data()) continue;
    buffer.bytes = bytes.most() <= kMaxTensorBytes ? bytes.most() : with_most_data(bytes);
    if (IsAtMost(bytes, buffer.bytes)) continue;
    AddCheckOfStage(OpenSizes::StageOf(bytes), Check::kAtMost, numbers_.Of(bytes), numbers_.Of(buffer.bytes),
                    absl::StrCat("a layer needs more scratch memory than the workspace has for it. ", kFixTheSizes));
  }
}

// The room holds all buffers that depend on data.
void RoutineWriter::CheckRoom(const WorkspacePlan& plan, const Size& room) {
  Number needed = 0;
  for (int stage = 1; stage < std::ssize(plan.bytes_of_stage); ++stage) {
    needed = numbers_.Add(needed, plan.bytes_of_stage[stage]);
    AddCheckOfStage(stage, Check::kFitsRoom, needed, numbers_.Of(room), kNeedsRoom);
  }
}

void RoutineWriter::WriteInstructions(runtime::Routine& routine) {
  IntList starts = {std::ssize(program_.checks)};
  for (const std::vector<Check>& checks : checks_) {
    program_.checks.insert(program_.checks.end(), checks.begin(), checks.end());
    starts.push_back(std::ssize(program_.checks));
  }
  routine.first_check = starts[0];
  routine.check_end = starts[1];
  routine.first_instruction = std::ssize(program_.instructions);
  flow_.Write(starts, program_.instructions);
  routine.instruction_end = std::ssize(program_.instructions);
}

void RoutineWriter::AddExtents(const std::function<Size(const Size&)>& as_reported) {
  for (const std::vector<Port>* ports : {&graph_.inputs, &graph_.outputs}) {
    for (const Port& port : *ports) {
      for (const Size& size : graph_.type(port.tensor).shape)
        program_.extents.push_back(numbers_.Of(as_reported(size)));
    }
  }
}

absl::Status RoutineWriter::Finish() {
  FindStretchesOfImages();
  runtime::Routine routine = {.first_step = std::ssize(program_.steps),
                              .defined_count = std::ssize(graph_.sizes.defined)};
  std::ranges::transform(graph_.sizes.axes, routine.least, &Size::least);
  std::ranges::transform(graph_.sizes.axes, routine.most, &Size::most);
  if (!room_) ReserveForMostData();
  constexpr int64_t kReportBytes = sizeof(runtime::Report);
  const WorkspacePlan plan = PlanWorkspace(buffers_, graph_.sizes, kReportBytes, numbers_);
  if (room_) CheckRoom(plan, *room_);
  const Size room = RoundedUp(room_.value_or(0), kAlignment);
  routine.workspace_bytes = numbers_.Add(plan.bytes_of_stage.front(), numbers_.Of(room + kReportBytes));
  const int64_t most_bytes = plan.most_bytes + room.most() + kReportBytes;
  if (most_bytes > kMaxWorkspaceBytes) {
    AddCheck(
        /*point=*/0, Check::kAtMost, routine.workspace_bytes, kMaxWorkspaceBytes,
        absl::StrCat("the workspace would exceed ", kMaxWorkspaceBytes >> 30, " GiB. Use a smaller batch or input"));
  }
  WriteInstructions(routine);
  program_.workspace_bytes = std::max(program_.workspace_bytes, std::min(most_bytes, kMaxWorkspaceBytes));

  // As in a Place, the port of an operand in the workspace says which buffer it lies in.
  for (Operand& operand : std::span(program_.operands).subspan(first_operand_)) {
    if (operand.space == Operand::kWorkspace)
      operand.offset = numbers_.Add(plan.offsets[std::exchange(operand.port, 0)], operand.offset);
  }
  for (size_t call = 0; call < scratch_of_call_.size(); ++call)
    program_.calls[first_call_ + call].scratch_offset = plan.offsets[scratch_of_call_[call]];

  routine.first_extent = std::ssize(program_.extents);
  AddExtents([&](const Size& size) { return !size.depends_on_data() ? size : room_ ? -1 : size.most(); });
  routine.first_true_extent = std::ssize(program_.extents);
  AddExtents(std::identity());
  routine.step_count = std::ssize(numbers_.steps());
  if (runtime::kMaxSymbols + routine.step_count > runtime::kMaxValues)
    return SizesError("the model has too many different sizes that follow its open axes. ", kFixTheSizes);
  program_.steps.insert(program_.steps.end(), numbers_.steps().begin(), numbers_.steps().end());
  program_.routines.push_back(routine);
  return absl::OkStatus();
}

}  // namespace hone
