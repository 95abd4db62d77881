// The groups of benchmarks. docs/formats.md lists the names and counters that the report reads.
#pragma once

#include <benchmark/benchmark.h>

#include <string>
#include <utility>

namespace extattn::bench {

// The standard workloads, with every set of kernels that runs here.
void register_workloads();

// EA, self-attention and the hybrid over a range of N, with the fastest target.
void register_scaling();

// Copies of several sizes, which give the roofline its slopes.
void register_copies();

template <typename... Arguments>
void add(const std::string& kernels, int threads, const std::string& what,
         Arguments&&... arguments) {
  const std::string name = kernels + "/threads:" + std::to_string(threads) + "/" + what;
  benchmark::RegisterBenchmark(name.c_str(), std::forward<Arguments>(arguments)...)
      ->UseRealTime()
      ->Unit(benchmark::kMicrosecond);
}

}  // namespace extattn::bench
