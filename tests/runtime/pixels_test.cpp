// tests/pipelines/test_images.py also checks resizing against Pillow, byte for byte.
#include <cmath>

#include "generators/plan/constants.h"
#include "runtime/common/view.h"
#include "runtime/cpu/resize.h"
#include "tests/support/guarded.h"
#include "tests/support/on_each_target.h"

namespace extattn::testing {
namespace {

using runtime::Filter;
using runtime::Rows;
using Levels = std::vector<std::uint8_t>;

double kernel_at(Filter filter, double x) {
  if (filter == Filter::bilinear) return std::max(0.0, 1 - x);
  if (x < 1) return (1.5 * std::pow(x, 3)) - (2.5 * x * x) + 1;
  return x < 2 ? (-0.5 * std::pow(x, 3)) + (2.5 * x * x) - (4 * x) + 2 : 0;
}

// Resamples the middle axis of [outer, inputs, inner].
Levels resample(const Levels& from, size_t inputs, size_t outputs, size_t inner, Filter filter) {
  const double scale = static_cast<double>(inputs) / static_cast<double>(outputs);
  Levels to(from.size() / inputs * outputs);
  for (size_t i = 0; i < to.size(); ++i) {
    const size_t outer = i / inner / outputs;
    const double centre = (static_cast<double>(i / inner % outputs) + 0.5) * scale;
    double sum = 0;
    double total = 0;
    for (size_t input = 0; input < inputs; ++input) {
      const double distance = std::abs(static_cast<double>(input) + 0.5 - centre);
      const double weight = kernel_at(filter, distance / std::max(scale, 1.0));
      sum += weight * from[(((outer * inputs) + input) * inner) + (i % inner)];
      total += weight;
    }
    to[i] = static_cast<std::uint8_t>(std::clamp(std::round(sum / total), 0.0, 255.0));
  }
  return to;
}

class Pixels : public OnEachTarget {
 protected:
  Levels random_pixels(size_t count) {
    Levels bytes(count * kColours);
    for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(between(0, 255));
    return bytes;
  }
};
EXTATTN_ON_EACH_CPU_TARGET(Pixels);

TEST_P(Pixels, ResizeIsWithinOneLevelAlongEachAxis) {
  for (int trial = 0; trial < 200; ++trial) {
    const Filter filter = trial % 2 == 0 ? Filter::bilinear : Filter::bicubic;
    const bool along_x = trial % 4 < 2;
    const size_t outputs = size_near_a_tile();
    // Shrinking far has a kernel of its own.
    const size_t inputs = size_near_a_tile() + (trial % 5 == 0 ? 32 * outputs : 0);
    const size_t across = between(1, 24);
    const Levels image = random_pixels(inputs * across);
    const Levels want = resample(image, inputs, outputs, (along_x ? 1 : across) * kColours, filter);
    const auto pixels_of = [&]<typename Byte>(Byte* data, size_t side) {
      const size_t width = along_x ? side : across;
      return runtime::Pixels<Byte>{{data, width * kColours}, width, along_x ? across : side};
    };
    for (const Edge edge : kEdges) {
      const Guarded from(image, edge);
      const Guarded<std::uint8_t> to(want.size(), edge);
      const std::uint8_t* source = from.data();
      ASSERT_EQ(resize(target(), filter, pixels_of(source, inputs), pixels_of(to.data(), outputs)),
                EXTATTN_OK);
      EXPECT_TRUE(
          std::ranges::equal(to.values(), want, [](int a, int b) { return std::abs(a - b) <= 1; }))
          << "trial " << trial << ": " << inputs << " to " << outputs;
    }
  }
}

TEST_P(Pixels, Standardise) {
  const Floats mean{0.4F, 0.5F, 0.6F};
  const Floats deviation{0.2F, 0.3F, 0.25F};
  for (size_t count = 1; count < 70; ++count) {
    const Levels image = random_pixels(count);
    Matrix want(count, kColours);
    for (size_t i = 0; i < image.size(); ++i) {
      want.values[i] = ((image[i] / 255.0) - mean[i % kColours]) / deviation[i % kColours];
    }
    for (const Edge edge : kEdges) {
      const Guarded<float> y(image.size(), edge);
      target().standardise(
          view(Rows<std::uint8_t>{Guarded(image, edge).data(), kColours}, kColours, count),
          runtime::view(mean.data(), kColours), runtime::view(deviation.data(), kColours),
          view(Rows<float>{y.data(), kColours}, kColours, count));
      EXPECT_LE(error({y.values(), kColours}, want), kTolerance) << count;
    }
  }
}

}  // namespace
}  // namespace extattn::testing
