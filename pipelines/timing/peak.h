#pragma once

#include "runtime/cpu/dispatch.h"

namespace extattn::timing {

// What one core's arithmetic units give just now with the instructions of a target and a precision,
// in billions of operations a second. It takes a few milliseconds.
double measure_peak_gflops(const runtime::Cpu& cpu);

}  // namespace extattn::timing
