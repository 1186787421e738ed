#include "src/runtime/linux/cpu_quota.h"

#include "src/runtime/linux/libc.h"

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
  void Clear() { characters_[size_ = 0] = 0; }

  const char* begin() const { return characters_; }
  const char* end() const { return characters_ + size_; }

 private:
  static constexpr int kCapacity = 4095;  // Linux has no longer paths.
  char characters_[kCapacity + 1] = {};
  int size_ = 0;
};

// A file of any length. One that cannot be read has no lines.
class Lines {
 public:
  explicit Lines(const Text& path) : file_(libc::Open(path.begin(), kReadOnlyAndCloseOnExec)) {}
  Lines(const Lines&) = delete;
  Lines& operator=(const Lines&) = delete;
  ~Lines() {
    if (file_ >= 0) libc::Close(file_);
  }

  // Leaves out the line's end. After the last line, `line` is empty and the result is false.
  bool Next(Text& line) {
    line.Clear();
    while (next_ < filled_ || Refill()) {
      const char* character = &buffer_[next_++];
      if (*character == '\n') return true;
      line.Add(character, character + 1);
    }
    return line.begin() != line.end();
  }

 private:
  static constexpr int kReadOnlyAndCloseOnExec = 0x80000;

  bool Refill() {
    next_ = 0;
    filled_ = file_ < 0 ? 0 : libc::Read(file_, buffer_, sizeof buffer_);
    return filled_ > 0;
  }

  int file_;
  char buffer_[512];
  int64_t next_ = 0;
  int64_t filled_ = 0;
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
  Text line;
  const auto first_line_of = [&](const char* name) {
    Lines(Text(folder).Add(name)).Next(line);
    return line.begin();
  };
  const char* space = Find(first_line_of("/cpu.max"), ' ');
  const bool has_both = *space != 0;
  const int64_t quota = LeadingNumber(has_both ? line.begin() : first_line_of("/cpu.cfs_quota_us"));
  const int64_t period = LeadingNumber(has_both ? space + 1 : first_line_of("/cpu.cfs_period_us"));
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
  Lines groups(Text().Add(root).Add("/proc/self/cgroup"));
  int64_t lowest = 0;
  Text line;
  while (groups.Next(line)) {
    const char* line_end = line.end();
    const char* first_colon = Find(line.begin(), ':');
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
