#pragma once

#include <Halide.h>

#include <vector>

#include "generators/algorithm/layers.h"

namespace extattn::schedules {

// Those that a CPU's product or depthwise convolution applies itself. See runtime/cpu/activation.h.
inline const std::vector kFusedActivations{Activation::gelu, Activation::hardswish,
                                           Activation::relu, Activation::none};
inline const std::vector kAllActivations{Activation::gelu, Activation::hardswish, Activation::silu,
                                         Activation::relu, Activation::none};

// Gives each case of an epilogue a copy of the loops as they are now scheduled.
inline void for_each_epilogue(Halide::Func y, const algorithm::Epilogue& epilogue,
                              const std::vector<Activation>& activations = kAllActivations) {
  using Halide::Internal::is_const;
  if (is_const(epilogue.activation) && is_const(epilogue.has_residual)) return;
  for (const Activation choice : activations) {
    Halide::Stage chosen = y.specialize(epilogue.applies(choice));
    if (is_const(epilogue.has_residual)) continue;
    if (may_follow_residual(choice)) {
      chosen.specialize(epilogue.has_residual);
    } else {
      chosen.specialize(!epilogue.has_residual);
      chosen.specialize_fail("this activation cannot follow a residual");
    }
  }
  y.specialize_fail("unknown activation");
}

}  // namespace extattn::schedules
