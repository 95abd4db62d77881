#include "pipelines/model/positions.h"

#include <algorithm>

namespace extattn::model {
namespace {

using std::size_t;

// Adds to `output` its share of each of the inputs, which are as long as it is.
void blend(std::span<const float> inputs, size_t outputs, size_t index, std::span<float> output) {
  const runtime::Footprint footprint(runtime::Filter::bicubic, inputs.size() / output.size(),
                                     outputs, index);
  for (size_t input = footprint.inputs().begin; input < footprint.inputs().end; ++input) {
    const auto weight = static_cast<float>(footprint.weight(input));
    std::ranges::transform(output, inputs.subspan(input * output.size()), output.begin(),
                           [&](float sum, float value) { return sum + (weight * value); });
  }
}

}  // namespace

std::vector<float> resample_positions(std::span<const float> positions, Size from, Size to) {
  const size_t channels = positions.size() / (from.width * from.height);
  std::vector<float> result(to.height * to.width * channels);
  for (size_t y = 0; y < to.height; ++y) {
    std::vector<float> line(from.width * channels);
    blend(positions, to.height, y, line);
    for (size_t x = 0; x < to.width; ++x) {
      blend(line, to.width, x, {&result[((y * to.width) + x) * channels], channels});
    }
  }
  return result;
}

}  // namespace extattn::model
