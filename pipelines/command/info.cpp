#include <cstdio>
#include <fstream>

#include "pipelines/command/commands.h"
#include "pipelines/command/output.h"
#include "runtime/threads/threads.h"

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
  for (std::size_t i = 0; const char* name = extattn_target_name(i); ++i) {
    const bool runs_here = extattn_target_runs_here(name) != 0;
    targets.push_back({{"name", name}, {"runs_here", runs_here}});
    listed.append(listed.empty() ? "" : ", ").append(name);
    if (!runs_here) listed += " (not on this machine)";
  }
  const runtime::gpu::Device* const gpu = options.hardware.gpu;
  // The kernels that each precision's products run.
  Json kernels;
  std::string by_precision;
  for (const extattn_precision precision : {EXTATTN_F32, EXTATTN_BF16, EXTATTN_INT8}) {
    if (gpu != nullptr && precision != EXTATTN_F32) break;
    const char* const set =
        gpu != nullptr ? options.hardware.name()
                       : runtime::choose_products(*options.hardware.cpu.target, precision).name;
    kernels[runtime::kPrecisionNames[precision]] = set;
    by_precision.append(by_precision.empty() ? "" : ", ")
        .append(runtime::kPrecisionNames[precision])
        .append(": ")
        .append(set);
  }
  if (options.json) {
    print_json({{"version", extattn_version()},
                {"cpu", cpu_name()},
                {"cpus", runtime::available_cpus()},
                {"gpu", gpu != nullptr ? Json(gpu->properties().name.data()) : Json()},
                {"targets", targets},
                {"kernels", kernels},
                {"target", options.hardware.name()}});
  } else {
    std::printf("version  %s\ncpu      %s, %zu available\ntargets  %s\nchosen   %s\n",
                extattn_version(), printable(cpu_name()).c_str(), runtime::available_cpus(),
                listed.c_str(), options.hardware.name());
    std::printf("kernels  %s\n", by_precision.c_str());
    if (gpu != nullptr)
      std::printf("gpu      %s\n", printable(gpu->properties().name.data()).c_str());
  }
  return kDone;
}

}  // namespace extattn::command
