#pragma once

#include <string_view>

namespace extattn::timing {

// What one core's f32 arithmetic units give just now with a target's instructions, in GFLOP/s.
// It takes a few milliseconds.
double measure_peak_gflops(std::string_view target);

}  // namespace extattn::timing
