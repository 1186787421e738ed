#include "src/runtime/cpu_quota.h"

#include "src/runtime/libc.h"

namespace hone::runtime {
namespace {

// Text of a bounded length. What does not fit is cut off, and then names no file.
class Text {
 public:
  Text& Add(const char* begin, const char* end = nullptr) {
    while (begin != end && *begin != 0 && size_ < kCapacity) characters_[size_++] = *begin++;
    characters_[size_] = 0;
    return *this;
  }

  // Empty if the file cannot be read.
  static Text OfFile(const Text& path) {
    constexpr int kReadOnlyAndCloseOnExec = 0x80000;
    Text text;
    const int file = libc::Open(path.data(), kReadOnlyAndCloseOnExec);
    if (file < 0) return text;
    libc::Read(file, text.characters_, kCapacity);
    libc::Close(file);
    return text;
  }

  const char* data() const { return characters_; }

 private:
  static constexpr int kCapacity = 2047;
  char characters_[kCapacity + 1] = {};
  int size_ = 0;
};

const char* Find(const char* text, char wanted) {
  while (*text != wanted && *text != 0) ++text;
  return text;
}

// 0 for "max" and "-1", which stand for no limit.
int64_t LeadingNumber(const char* text) {
  int64_t number = 0;
  for (; *text >= '0' && *text <= '9' && number < INT32_MAX; ++text) number = 10 * number + (*text - '0');
  return number;
}

// Version 2 of control groups has both numbers in one file, and version 1 a file for each.
int64_t QuotaOfGroup(const Text& folder) {
  const Text both = Text::OfFile(Text(folder).Add("/cpu.max"));
  const char* space = Find(both.data(), ' ');
  const auto number_in = [&](const char* name) { return LeadingNumber(Text::OfFile(Text(folder).Add(name)).data()); };
  const int64_t quota = *space != 0 ? LeadingNumber(both.data()) : number_in("/cpu.cfs_quota_us");
  const int64_t period = *space != 0 ? LeadingNumber(space + 1) : number_in("/cpu.cfs_period_us");
  return period == 0 ? 0 : (quota + period - 1) / period;
}

// `list` is as in "cpu,cpuacct:".
bool NamesCpu(const char* list, const char* end) {
  for (const char* name = list; name + 3 <= end; name = Find(name, ',') + 1) {
    if (name[0] == 'c' && name[1] == 'p' && name[2] == 'u' && (name[3] == ',' || name[3] == ':')) return true;
  }
  return false;
}

}  // namespace

// Each line of /proc/self/cgroup is NUMBER:CONTROLLERS:PATH, with no controllers for version 2. A container may have
// its own group mounted as the top one, so a path that does not exist is passed over.
int hone_cpu_quota(const char* root) {
  const Text groups = Text::OfFile(Text().Add(root).Add("/proc/self/cgroup"));
  int64_t lowest = 0;
  for (const char* line = groups.data(); *Find(line, '\n') != 0; line = Find(line, '\n') + 1) {
    const char* line_end = Find(line, '\n');
    const char* first_colon = Find(line, ':');
    const char* second_colon = first_colon < line_end ? Find(first_colon + 1, ':') : line_end;
    const bool is_version_2 = second_colon == first_colon + 1;
    if (second_colon >= line_end || !(is_version_2 || NamesCpu(first_colon + 1, second_colon))) continue;
    const char* mount = is_version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    for (const char* end = line_end; end > second_colon; --end) {
      if (end != line_end && *end != '/') continue;
      const int64_t quota = QuotaOfGroup(Text().Add(root).Add(mount).Add(second_colon + 1, end));
      if (quota > 0 && (lowest == 0 || quota < lowest)) lowest = quota;
    }
  }
  return static_cast<int>(lowest < INT32_MAX ? lowest : 0);
}

}  // namespace hone::runtime
