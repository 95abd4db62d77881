// Attention calls on random data, for `extattn bench` and the benchmarks.
#pragma once

#include <cstddef>
#include <extattn/extattn.hpp>
#include <string>
#include <vector>

#include "runtime/memory.h"

namespace extattn::timing {

// Normal, with variance 1 / fan_in.
std::vector<float> random_values(std::size_t count, std::size_t fan_in, unsigned seed);

struct Workload {
  std::string name;
  std::size_t batch;
  std::size_t tokens;
  std::size_t channels;
  std::size_t slots;
  std::size_t sa_heads = 0;  // 0: External Attention alone; otherwise the hybrid block

  // Those of the matrix products.
  [[nodiscard]] double flops() const;
};

// The shapes in bench/workloads.json, then the hybrid block's.
std::vector<Workload> standard_workloads();

// An operator and its arrays, run through the public API.
class PreparedCall {
 public:
  PreparedCall(const Workload& workload, const extattn_options& options);
  void run();

 private:
  Operator op_;
  runtime::Owned<float> x_;
  runtime::Owned<float> y_;
  extattn_call call_;
  Workspace workspace_;
};

}  // namespace extattn::timing
