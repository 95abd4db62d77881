#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "pipelines/model/config.h"

namespace extattn::model {

// A position embedding [height, width, channels] for another grid, as PyTorch's bicubic
// interpolation with antialiasing gives it.
std::vector<float> resample_positions(std::span<const float> positions, Size from, Size to);

}  // namespace extattn::model
