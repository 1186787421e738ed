#include "server/model_times.h"

#include <cmath>

#include "src/base/text.h"
#include "src/kernels/cpu/cpus.h"
#include "src/kernels/families/defaults.h"
#include "src/records/wire.h"

namespace hone {
namespace {

constexpr size_t kMaxNameBytes = 256;

bool IsTime(double value) { return std::isfinite(value) && value > 0; }
bool IsName(const std::string& text) { return text.size() <= kMaxNameBytes && Printable(text) == text; }

}  // namespace

absl::Status StoreModelTime(const v1::AddModelTimeRequest& request, Log& log) {
  const ModelTime time = FromWire(request.time());
  const v1::Machine& machine = request.machine();
  HONE_ASSIGN_OR_RETURN(const Target named, TargetNamed(time.slot.target));
  const Target target = AsMeasuredOn(named, machine.cpu());
  if (!IsTime(time.default_us) || !IsTime(time.tuned_us) || time.slot.threads < 1)
    return Invalid("the times and the threads must be positive");
  if (machine.cpu().empty() || machine.cpu() != time.slot.measured_on)
    return Invalid("measured_on must be the machine's CPU");
  if (!std::ranges::all_of(
          std::array{machine.cpu(), machine.brand(), machine.host(), request.llvm_version(), time.schedules}, IsName))
    return Invalid("a name must be printable, and at most ", kMaxNameBytes, " bytes long");
  std::vector<Demotion> demotions;
  for (const v1::AddModelTimeRequest::Loser& loser : request.losers()) {
    if (!IsTime(loser.relative())) return Invalid("a loser's relative time must be positive");
    HONE_ASSIGN_OR_RETURN(const Task task, ParseKey(loser.task()));
    HONE_ASSIGN_OR_RETURN(const Schedule fallback, DefaultSchedule(task, *target.isa, request.time().slot().threads()));
    demotions.push_back({{loser.task(), target.name, time.slot.threads}, loser.schedule(), fallback, loser.relative()});
  }
  return log.AddModelTime(machine, request.llvm_version(), time, {demotions});
}

}  // namespace hone
