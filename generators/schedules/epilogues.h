#pragma once

#include <Halide.h>

#include "generators/algorithm/layers.h"

namespace extattn::schedules {

// Gives each case of an epilogue a copy of the loops as they are now scheduled.
inline void for_each_epilogue(Halide::Func y, const algorithm::Epilogue& epilogue,
                              bool has_activations = true) {
  using enum Activation;
  using Halide::Internal::is_const;
  if (is_const(epilogue.activation) && is_const(epilogue.has_residual)) return;
  for (const Activation choice : {gelu, hardswish, silu, relu, none}) {
    if (!has_activations && choice != none) continue;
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
