// Times the attention operators through the public API, on every target that runs here.
// `of_peak` is the matrix products' rate over the peak that one core reaches in the same run.
#include <benchmark/benchmark.h>

#include <string>

#include "pipelines/timing/peak.h"
#include "pipelines/timing/stopwatch.h"
#include "pipelines/timing/workload.h"

namespace {

using extattn::timing::Workload;

void time_workload(benchmark::State& state, const Workload& workload, const char* target,
                   int threads) {
  extattn::timing::PreparedCall call(workload, {.threads = threads, .target = target});
  const double peak = extattn::timing::measure_peak_gflops(target);
  call.run();
  const extattn::timing::Stopwatch stopwatch;
  for ([[maybe_unused]] const auto iteration : state) call.run();
  const double gflops =
      workload.flops() * static_cast<double>(state.iterations()) / stopwatch.seconds() / 1e9;
  state.counters["gflops"] = gflops;
  state.counters["core_peak"] = peak;
  state.counters["of_peak"] = gflops / (peak * threads);
}

void register_workloads(const char* target, int threads) {
  for (const Workload& workload : extattn::timing::standard_workloads()) {
    const std::string name =
        std::string(target) + "/threads:" + std::to_string(threads) + "/" + workload.name;
    benchmark::RegisterBenchmark(name.c_str(), time_workload, workload, target, threads)
        ->UseRealTime()
        ->Unit(benchmark::kMicrosecond);
  }
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  for (std::size_t i = 0; const char* target = extattn_target_name(i); ++i) {
    if (extattn_target_runs_here(target) == 0) continue;
    for (const int threads : {1, 2}) register_workloads(target, threads);
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
