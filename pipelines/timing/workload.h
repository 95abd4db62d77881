// Attention calls on random data, for `extattn bench` and the benchmarks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <extattn/extattn.hpp>
#include <string>
#include <vector>

#include "runtime/api/hardware.h"
#include "runtime/common/memory.h"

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
  extattn_norm norm = EXTATTN_L2_SOFTMAX;
  std::size_t heads = 1;
  extattn_head_mode head_mode = EXTATTN_HEADS_FULL;
  bool is_ragged = false;  // lengths are drawn uniformly from 1 to `tokens`
  bool channels_first = false;

  [[nodiscard]] std::vector<std::uint8_t> mask() const;

  // Those of the matrix products, on live tokens.
  [[nodiscard]] double flops() const;
};

// The shapes in bench/workloads.json, then the hybrid block's.
std::vector<Workload> standard_workloads();

// An operator and its arrays, run through the public API. With a GPU, the arrays are on it.
class PreparedCall {
 public:
  PreparedCall(const Workload& workload, const extattn_options& options);

  [[nodiscard]] const runtime::Hardware& hardware() const { return hardware_; }

  // Returns when the result is there.
  void run();

 private:
  template <typename T>
  T* keep(const std::vector<T>& values);

  Operator op_;
  runtime::Hardware hardware_;
  std::deque<runtime::Owned<std::byte>> on_host_;
  std::deque<runtime::gpu::DeviceMemory> on_device_;
  extattn_call call_;
};

}  // namespace extattn::timing
