// The kernels that were made for one plan. See generators/kernels/fused.cpp.
#pragma once

#include <cstdint>
#include <span>

#include "generators/fused_plan.h"

struct halide_buffer_t;

namespace extattn::runtime::fused {

struct Kernels {
  using Buffer = halide_buffer_t*;
  template <typename... Arguments>
  using Pass = int (*)(void* scratch, float column_floor, float row_floor, float row_eps,
                       float scale, Arguments...);
  using Step = Pass<std::int32_t, Buffer, Buffer, Buffer, Buffer, Buffer, Buffer>;

  const char* target;
  bool (*runs_here)();
  FusedPlan plan;
  int (*pack)(Buffer matrix, std::int32_t width, std::int32_t group, Buffer panels);
  Step weigh;
  Step level;  // null without a column step
  Step read_out;
  Pass<Buffer, Buffer, Buffer, Buffer, Buffer, Buffer> whole;  // an autoscheduler's, for all three
};

// Those of an operator that has no other engine, for its fastest target first.
std::span<const Kernels> all_kernels();

}  // namespace extattn::runtime::fused
