// The loops and tails that the schedules share.
#pragma once

#include <Halide.h>

namespace extattn::schedules {

inline const Halide::Var lane{"lane"};          // a column within a tile or vector
inline const Halide::Var tile_row{"tile_row"};  // a row within a tile or group

inline constexpr Halide::TailStrategy kGuard = Halide::TailStrategy::GuardWithIf;
// The runtime pads the memory, or gives only whole tiles.
inline constexpr Halide::TailStrategy kPadded = Halide::TailStrategy::RoundUp;

}  // namespace extattn::schedules
