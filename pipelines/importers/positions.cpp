#include "pipelines/importers/positions.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "runtime/cpu/resize.h"

namespace extattn::model {
namespace {

using std::size_t;

// Keys's cubic, with the a = -0.75 that PyTorch takes where it does not antialias.
double cubic(double distance) {
  constexpr double a = -0.75;
  const double x = std::abs(distance);
  return x <= 1 ? ((((a + 2) * x) - (a + 3)) * x * x) + 1 : a * (((((x - 5) * x) + 8) * x) - 4);
}

// Adds to `output` its share of each of the inputs, which are as long as it is.
void blend(std::span<const float> inputs, size_t outputs, size_t index, Bicubic kind,
           std::span<float> output) {
  const size_t count = inputs.size() / output.size();
  const auto add = [&](size_t input, double share) {
    std::ranges::transform(
        output, inputs.subspan(input * output.size()), output.begin(),
        [&](float sum, float value) { return sum + (static_cast<float>(share) * value); });
  };
  if (kind == Bicubic::antialiased) {
    const runtime::Footprint footprint(runtime::Filter::bicubic, count, outputs, index);
    for (size_t input = footprint.inputs().begin; input < footprint.inputs().end; ++input)
      add(input, footprint.weight(input));
    return;
  }
  const auto length = static_cast<double>(count);
  const double at =
      ((static_cast<double>(index) + 0.5) * length / static_cast<double>(outputs)) - 0.5;
  for (const double step : {-1, 0, 1, 2}) {
    const double input = std::floor(at) + step;
    add(static_cast<size_t>(std::clamp(input, 0.0, length - 1)), cubic(at - input));
  }
}

}  // namespace

std::vector<float> resample_positions(std::vector<float> positions, const TensorType& from, Size to,
                                      Bicubic kind) {
  if (from.grid == to) return positions;
  const size_t channels = from.channels;
  const std::span<const float> pixels = std::span(positions).subspan(from.prefix * channels);
  std::vector<float> result((from.prefix + to.area()) * channels);
  std::copy_n(positions.begin(), from.prefix * channels, result.begin());
  for (size_t y = 0; y < to.height; ++y) {
    std::vector<float> line(from.grid.width * channels);
    blend(pixels, to.height, y, kind, line);
    for (size_t x = 0; x < to.width; ++x)
      blend(line, to.width, x, kind,
            {&result[(from.prefix + (y * to.width) + x) * channels], channels});
  }
  return result;
}

}  // namespace extattn::model
