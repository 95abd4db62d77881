// Which float kernels this DSP can run.
#pragma once

namespace extattn::runtime::cpu {

inline bool runs_scalar() { return true; }

}  // namespace extattn::runtime::cpu
