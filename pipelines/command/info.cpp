#include <cstdio>
#include <fstream>

#include "pipelines/command/commands.h"
#include "pipelines/command/output.h"
#include "runtime/threads.h"

namespace extattn::command {
namespace {

std::string cpu_name() {
  std::ifstream description("/proc/cpuinfo");
  for (std::string line; std::getline(description, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown";
}

}  // namespace

ExitStatus info(const Options& options) {
  Json targets;
  std::string listed;
  for (const runtime::Target& target : runtime::kTargets) {
    targets.push_back({{"name", target.name}, {"runs_here", target.runs_here()}});
    listed.append(listed.empty() ? "" : ", ").append(target.name);
    if (!target.runs_here()) listed += " (not on this CPU)";
  }
  if (options.json) {
    print_json({{"version", extattn_version()},
                {"cpu", cpu_name()},
                {"cpus", runtime::available_cpus()},
                {"targets", targets},
                {"target", options.target->name}});
  } else {
    std::printf("version  %s\ncpu      %s, %zu available\ntargets  %s\nchosen   %s\n",
                extattn_version(), printable(cpu_name()).c_str(), runtime::available_cpus(),
                listed.c_str(), options.target->name);
  }
  return kDone;
}

}  // namespace extattn::command
