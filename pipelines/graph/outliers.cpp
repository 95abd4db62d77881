#include "pipelines/graph/outliers.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

namespace extattn::model {
namespace {

// Times the median. Rotation copes with less.
constexpr float kOutlier = 4;

float median(std::vector<float> values) {
  const auto middle = values.begin() + (std::ssize(values) / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace

std::vector<float> tame_outliers(std::span<float> gain, std::span<float> bias,
                                 std::span<float> matrix) {
  const std::size_t channels = gain.size();
  std::vector<float> factors(channels, 1);
  std::vector<float> sizes(channels);
  std::ranges::transform(gain, bias, sizes.begin(),
                         [](float a, float b) { return std::hypot(a, b); });
  const float usual_size = median(sizes);
  if (std::ranges::max(sizes) <= kOutlier * usual_size) return factors;

  std::vector<float> weights(channels);  // each column's largest
  for (std::size_t row = 0; row < matrix.size(); row += channels) {
    for (std::size_t i = 0; i < channels; ++i)
      weights[i] = std::max(weights[i], std::abs(matrix[row + i]));
  }
  const float usual_weight = median(weights);
  for (std::size_t i = 0; i < channels; ++i) {
    // Afterwards the channel and its weights stand out equally, or the channel not at all.
    const float excess = sizes[i] / usual_size;
    const float share = std::min(excess, std::sqrt(excess * usual_weight / weights[i]));
    if (excess <= kOutlier || !std::isnormal(share) || share < 2) continue;
    const float factor = factors[i] = std::exp2(std::round(std::log2(share)));
    gain[i] /= factor;
    bias[i] /= factor;
    for (std::size_t at = i; at < matrix.size(); at += channels) matrix[at] *= factor;
  }
  return factors;
}

}  // namespace extattn::model
