#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "pipelines/graph/tensors.h"

namespace extattn::model {

// PyTorch's bicubic interpolation: timm asks it for antialiasing, and transformers does not.
enum class Bicubic : std::uint8_t { antialiased, plain };

// A position embedding for another grid. The rows of the prefix stay as they are.
std::vector<float> resample_positions(std::vector<float> positions, const TensorType& from, Size to,
                                      Bicubic kind);

}  // namespace extattn::model
