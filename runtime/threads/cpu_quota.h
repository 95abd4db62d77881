// A container's share of the CPUs, from Linux's control groups.
#pragma once

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "runtime/common/sizes.h"

namespace extattn::runtime {

class CpuQuota {
 public:
  // `root` is what precedes /proc and /sys.
  explicit CpuQuota(const char* root = "") : root_(root) {}

  // Rounded up. SIZE_MAX if there is no quota.
  [[nodiscard]] size_t cpus() const {
    Text text{};
    read(text, "/proc/self/cgroup", "", "");
    size_t least = SIZE_MAX;
    char* rest = nullptr;
    // Each line is NUMBER:CONTROLLERS:GROUP, with no controllers in version 2.
    for (const char* line = strtok_r(text.data(), "\n", &rest); line != nullptr;
         line = strtok_r(nullptr, "\n", &rest)) {
      const std::string_view entry = line;
      const bool version_2 = entry.starts_with("0::");
      if (!version_2 && !names_the_cpu(entry)) continue;
      // A parent's quota binds too. A container may also see its own group mounted as the root.
      for (const char* end = entry.end(); end != nullptr; end = last_slash(line, end)) {
        const char* const group = std::min(std::ranges::find(entry, '/'), end);
        least = std::min(least, quota_of({group, end}, version_2));
      }
    }
    return least;
  }

 private:
  using Text = std::array<char, 4096>;

  static bool names_the_cpu(std::string_view entry) {
    return std::ranges::any_of(
        std::array{":cpu:", ":cpu,", ",cpu:", ",cpu,"},
        [&](const char* name) { return entry.find(name) < entry.find('/'); });
  }

  static const char* last_slash(const char* begin, const char* end) {
    const size_t at = std::string_view(begin, end).rfind('/');
    return at == std::string_view::npos ? nullptr : begin + at;
  }

  // Version 2 writes "max" for no quota, and version 1 writes -1.
  [[nodiscard]] size_t quota_of(std::string_view group, bool version_2) const {
    Text text{};
    if (version_2) {
      read(text, "/sys/fs/cgroup", group, "/cpu.max");
    } else {
      read(text, "/sys/fs/cgroup/cpu", group, "/cpu.cfs_quota_us");
      read(text, "/sys/fs/cgroup/cpu", group, "/cpu.cfs_period_us");
    }
    char* rest = nullptr;
    const long quota = std::strtol(text.data(), &rest, 10);
    const long period = std::strtol(rest, nullptr, 10);
    if (quota <= 0 || period <= 0) return SIZE_MAX;
    return divide_up(static_cast<size_t>(quota), static_cast<size_t>(period));
  }

  // Appends the file's text, if it has any.
  void read(Text& text, const char* folder, std::string_view group, const char* name) const {
    Text path{};
    std::snprintf(path.data(), path.size(), "%s%s%.*s%s", root_, folder,
                  static_cast<int>(group.size()), group.data(), name);
    std::FILE* const file = std::fopen(path.data(), "re");
    if (file == nullptr) return;
    const size_t used = std::strlen(text.data());
    text[used + std::fread(&text[used], 1, text.size() - 1 - used, file)] = '\0';
    std::fclose(file);
  }

  const char* root_;
};

}  // namespace extattn::runtime
