#pragma once

#include <span>
#include <vector>

namespace extattn::model {

// In int8, one channel far larger than the rest leaves the rest no bits. Where a LayerNorm makes
// such a channel, this moves some of its size into the matrix [outputs, channels] that reads it.
// The factors are powers of two, so the product in f32 is unchanged. It gives what each channel
// was divided by.
std::vector<float> tame_outliers(std::span<float> gain, std::span<float> bias,
                                 std::span<float> matrix);

}  // namespace extattn::model
