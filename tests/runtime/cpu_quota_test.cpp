#include "runtime/threads/cpu_quota.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <string>

namespace extattn::testing {
namespace {

size_t cpus_with(const std::map<std::string, std::string>& files) {
  const auto root = std::filesystem::temp_directory_path() / ("quota" + std::to_string(getpid()));
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  const size_t cpus = runtime::CpuQuota(root.c_str()).cpus();
  std::filesystem::remove_all(root);
  return cpus;
}

TEST(CpuQuota, IsRoundedUpToWholeCpus) {
  for (const auto& [text, cpus] : std::map<std::string, size_t>{{"5000 100000\n", 1},
                                                                {"100000 100000\n", 1},
                                                                {"150000 100000\n", 2},
                                                                {"max 100000\n", SIZE_MAX}}) {
    EXPECT_EQ(cpus_with({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", text}}), cpus);
  }
}

TEST(CpuQuota, IsTheLeastOfTheGroupAndItsParents) {
  EXPECT_EQ(cpus_with({{"proc/self/cgroup", "0::/pods/one/app\n"},
                       {"sys/fs/cgroup/pods/cpu.max", "800000 100000\n"},
                       {"sys/fs/cgroup/pods/one/cpu.max", "300000 100000\n"},
                       {"sys/fs/cgroup/pods/one/app/cpu.max", "max 100000\n"},
                       {"sys/fs/cgroup/pods/two/cpu.max", "100000 100000\n"}}),
            3U);
}

TEST(CpuQuota, IsReadFromVersion1WhoseGroupIsMountedAsTheRoot) {
  const auto with_quota = [](const char* quota) {
    return cpus_with({{"proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n0::/\n"},
                      {"sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "1000\n"},
                      {"sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "1000\n"},
                      {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota},
                      {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n"}});
  };
  EXPECT_EQ(with_quota("200000\n"), 4U);
  EXPECT_EQ(with_quota("-1\n"), SIZE_MAX);
}

TEST(CpuQuota, IsAbsentWithoutControlGroups) { EXPECT_EQ(cpus_with({}), SIZE_MAX); }

}  // namespace
}  // namespace extattn::testing
