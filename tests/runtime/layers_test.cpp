#include <cmath>
#include <numbers>

#include "runtime/common/view.h"
#include "runtime/cpu/convolution.h"
#include "tests/support/guarded.h"
#include "tests/support/on_each_target.h"
#include "tests/support/reference_layers.h"

namespace extattn::testing {
namespace {

using runtime::ConvolutionShape;
using runtime::Rows;

Floats at_least(float least, Floats values) {
  for (float& value : values) value = std::max(value, least);
  return values;
}

class Layers : public OnEachTarget {
 protected:
  // Calls run(Destination, Edge) with each activation, and with no residual, one apart and one in
  // place.
  template <typename Run>
  void expect_each_epilogue(const Matrix& product, extattn_precision precision, const Run& run) {
    const Floats addend = normal(product.values.size());
    const Matrix sum = add(product, {addend, product.columns});
    for (const Edge edge : kEdges) {
      for (const Activation activation : kActivations) {
        const Guarded<float> apart(addend, edge);
        const Guarded<float> y(addend.size(), edge);
        for (const float* residual : {static_cast<float*>(nullptr), apart.data(), y.data()}) {
          if (residual != nullptr && !may_follow_residual(activation)) continue;
          std::ranges::copy(residual == y.data() ? addend : Floats(y.size(), NAN), y.data());
          run({{y.data(), product.columns}, residual, activation}, edge);
          const Matrix want = activated(residual != nullptr ? sum : product, activation);
          EXPECT_LE(error({y.values(), product.columns}, want), kTolerances[precision]);
        }
      }
    }
  }

  void expect_linear(size_t rows, size_t inputs, size_t outputs, extattn_precision precision,
                     runtime::Linear::Uses uses = {}) {
    SCOPED_TRACE(::testing::Message() << rows << " x " << inputs << " to " << outputs);
    const Floats x = at_least(uses.least_input, normal(rows * inputs));
    const Floats weights = normal(outputs * inputs, inputs);
    const Floats bias = normal(outputs);
    runtime::OwnedLinear layer;
    ASSERT_EQ(layer.init({&target(), precision}, {weights.data(), inputs}, bias.data(), outputs,
                         inputs, uses),
              EXTATTN_OK);
    expect_each_epilogue(linear({x, inputs}, weights, bias), precision,
                         [&](const runtime::Destination& to, Edge edge) {
                           const Guarded<float> scratch(
                               runtime::Linear::scratch_floats(inputs, rows), edge);
                           layer.run({Guarded(x, edge).data(), inputs}, to, rows, scratch.data());
                         });
  }
};
EXTATTN_ON_EACH_CPU_TARGET(Layers);

TEST_P(Layers, Linear) {
  for (int trial = 0; trial < 240; ++trial) {
    const size_t rows = size_near_a_tile();
    const size_t inputs = size_near_a_tile();
    expect_linear(rows, inputs, size_near_a_tile(), kPrecisions[trial % 3]);
  }
}

TEST_P(Layers, LinearWithLargeWeights) {
  for (int trial = 0; trial < 6; ++trial) {
    const extattn_precision precision = kPrecisions[trial % 3];
    if (runs_slowly() && trial >= 3 && precision != EXTATTN_INT8) continue;
    const size_t rows = trial < 3 ? between(1, 20) : runtime::kTallRows + between(1, 9);
    const size_t inputs = trial % 2 == 0 ? 520 : between(513, 519);  // only 520 is rotated
    expect_linear(rows, inputs, between(530, 540), precision, {.meets_outliers = true});
  }
}

TEST_P(Layers, LinearOnOneRow) {
  for (int trial = 0; trial < 12; ++trial) {
    const size_t inputs = between(30, 140);
    expect_linear(1, inputs, between(128, 300), kPrecisions[trial % 3]);
  }
}

TEST_P(Layers, ARowAloneGivesTheSameBitsAsAmongOthers) {
  for (int trial = 0; trial < 30; ++trial) {
    const size_t inputs = 8 * between(4, 12);
    const size_t outputs = 128 + (8 * (trial / 3));
    SCOPED_TRACE(::testing::Message() << inputs << " to " << outputs);
    const Floats x = normal(2 * inputs);
    runtime::OwnedLinear layer;
    ASSERT_EQ(layer.init({&target(), kPrecisions[trial % 3]},
                         {normal(outputs * inputs, inputs).data(), inputs}, normal(outputs).data(),
                         outputs, inputs),
              EXTATTN_OK);
    const Guarded<float> scratch(runtime::Linear::scratch_floats(inputs, 2), kEdges.front());
    for (const Activation activation : kActivations) {
      const auto first_row_of = [&](size_t rows) {
        Floats y(rows * outputs);
        layer.run({x.data(), inputs}, {{y.data(), outputs}, nullptr, activation}, rows,
                  scratch.data());
        y.resize(outputs);
        return y;
      };
      EXPECT_EQ(first_row_of(1), first_row_of(2)) << static_cast<int>(activation);
    }
  }
}

TEST_P(Layers, LinearOnBoundedInputs) {
  for (int trial = 0; trial < 12; ++trial) {
    const size_t rows = trial < 2 ? 1 : size_near_a_tile();
    const size_t inputs = 4 * between(8, 24);
    expect_linear(rows, inputs, between(kLeastInt7Outputs, 160), EXTATTN_INT8,
                  {.least_input = trial % 2 == 0 ? 0 : -0.375F});
  }
}

// Every token is at the top of its range, and whole runs of weights at one end of theirs.
TEST_P(Layers, TheLargestBytesDoNotSaturate) {
  constexpr size_t inputs = 64;
  constexpr size_t outputs = 256;
  const Floats x(2 * inputs, 3);
  Floats weights(outputs * inputs);
  for (size_t i = 0; i < weights.size(); ++i) {
    const size_t output = i / inputs;
    const bool is_large =
        (((i % inputs) >> (output / 2 % 6)) & 1) == output / 12 % 2 || output > 200;
    weights[i] = (is_large ? 1.0F : 0.0F) * (output % 2 == 0 ? 1.0F : -1.0F);
  }
  runtime::OwnedLinear layer;
  ASSERT_EQ(layer.init({&target(), EXTATTN_INT8}, {weights.data(), inputs}, nullptr, outputs,
                       inputs, {.least_input = 0}),
            EXTATTN_OK);
  const Guarded<float> scratch(runtime::Linear::scratch_floats(inputs, 2), kEdges.front());
  Floats y(2 * outputs);
  layer.run({x.data(), inputs}, {{y.data(), outputs}}, 2, scratch.data());
  const Matrix want = linear({x, inputs}, weights, Floats(outputs));
  for (size_t i = 0; i < y.size(); ++i) EXPECT_NEAR(y[i] / want.values[i], 1, 0.01) << i;
}

TEST_P(Layers, RotationSpreadsAnOutlier) {
  if (runtime::choose_products(target(), EXTATTN_INT8).group < 4)
    GTEST_SKIP() << "its large products are not of bytes";
  constexpr size_t rows = 40;
  constexpr size_t width = 136;
  Floats x = normal(rows * width);
  for (size_t row = 0; row < rows; ++row) x[(row * width) + row] = 30;
  const Floats weights = normal(width * width, width);
  const Floats bias = normal(width);
  const auto error_with = [&](bool meets_outliers) {
    runtime::OwnedLinear layer;
    EXPECT_EQ(layer.init({&target(), EXTATTN_INT8}, {weights.data(), width}, bias.data(), width,
                         width, {.meets_outliers = meets_outliers}),
              EXTATTN_OK);
    const Guarded<float> scratch(runtime::Linear::scratch_floats(width, rows), kEdges.front());
    Floats y(x.size());
    layer.run({x.data(), width}, {{y.data(), width}}, rows, scratch.data());
    return error({y, width}, linear({x, width}, weights, bias));
  };
  EXPECT_LT(error_with(true), 0.6 * error_with(false));
}

TEST_P(Layers, GeluIsAccurateOverItsWholeRange) {
  Floats x{-1e30F, -1e4F, 1e4F, 1e30F};
  for (int step = -2000; step <= 2000; ++step) x.push_back(static_cast<float>(step) / 200);
  const float one = 1;
  runtime::OwnedLinear identity;
  ASSERT_EQ(identity.init({&target()}, {&one, 1}, nullptr, 1, 1), EXTATTN_OK);
  Floats y(x.size());
  Floats scratch(runtime::Linear::scratch_floats(1, x.size()));
  identity.run({x.data(), 1}, {{y.data(), 1}, nullptr, Activation::gelu}, x.size(), scratch.data());
  const Matrix want = activated({x, 1}, Activation::gelu);
  for (size_t i = 0; i < x.size(); ++i) EXPECT_NEAR(y[i], want.values[i], 1e-6) << x[i];
}

TEST_P(Layers, SiluIsAccurateOverItsWholeRange) {
  Floats x{-1e4F, 1e4F, 1e30F};
  for (int step = -2000; step <= 2000; ++step) x.push_back(static_cast<float>(step) / 100);
  Floats y(x.size());
  runtime::call_kernel(target().silu, 1, x.size(), x.data(), 0, y.data());
  const Matrix want = activated({x, 1}, Activation::silu);
  for (size_t i = 0; i < x.size(); ++i)
    EXPECT_NEAR(y[i], want.values[i], 1e-7 + (1e-6 * std::abs(want.values[i]))) << x[i];
}

TEST_P(Layers, GeluInInt8IsFarCloserThanAStep) {
  // With no weights, each output is exactly the activation of its bias.
  constexpr size_t inputs = 32;
  Floats bias{-1e4F, 1e3F};
  for (int step = -500; step <= 500; ++step) bias.push_back(static_cast<float>(step) / 100);
  const Floats zeros(bias.size() * inputs);
  runtime::OwnedLinear layer;
  ASSERT_EQ(layer.init({&target(), EXTATTN_INT8}, {zeros.data(), inputs}, bias.data(), bias.size(),
                       inputs),
            EXTATTN_OK);
  const Guarded<float> scratch(runtime::Linear::scratch_floats(inputs, 1), kEdges.front());
  Floats y(bias.size());
  layer.run({zeros.data(), inputs}, {{y.data(), y.size()}, nullptr, Activation::gelu}, 1,
            scratch.data());
  const Matrix want = activated({bias, 1}, Activation::gelu);
  for (size_t i = 0; i < y.size(); ++i) EXPECT_NEAR(y[i], want.values[i], 2.2e-4) << bias[i];
}

TEST_P(Layers, Convolution) {
  for (int trial = 0; trial < 180; ++trial) {
    const extattn_precision precision = kPrecisions[trial % 3];
    const size_t kernel = between(1, 5);
    const size_t padding = between(0, kernel - 1);
    const size_t least = kernel > 2 * padding ? kernel - (2 * padding) : 1;
    // These are in int8, and wide enough for int7.
    const bool is_bounded = trial % 18 == 2;
    const float least_input = is_bounded ? -0.375F : kNoBound;
    const ConvolutionShape shape{between(least, 12),
                                 between(least, 12),
                                 is_bounded ? 8 * between(1, 5) : between(1, 6) * between(1, 4),
                                 size_near_a_tile() + (is_bounded ? kLeastInt7Outputs : 0),
                                 kernel,
                                 between(1, 5),
                                 padding};
    SCOPED_TRACE(trial);
    const size_t depth = shape.in_channels * kernel * kernel;
    const Floats image =
        at_least(least_input, normal(shape.height * shape.width * shape.in_channels));
    const Floats weights = normal(shape.out_channels * depth, depth);
    const Floats bias = normal(shape.out_channels);
    runtime::Convolution layer;
    ASSERT_EQ(layer.init({&target(), precision}, shape, shape.in_channels, weights.data(),
                         bias.data(), least_input),
              EXTATTN_OK);
    expect_each_epilogue(convolve({image, shape.in_channels}, shape, 1, weights, bias), precision,
                         [&](const runtime::Destination& to, Edge edge) {
                           const Guarded<std::byte> workspace(layer.workspace_bytes(), edge);
                           layer.run(Guarded(image, edge).data(), to, workspace.data(), {});
                         });
  }
}

TEST_P(Layers, LayerNorm) {
  for (int trial = 0; trial < 200; ++trial) {
    const size_t rows = size_near_a_tile();
    const size_t channels = size_near_a_tile();
    SCOPED_TRACE(::testing::Message() << rows << " x " << channels);
    Floats x = normal(rows * channels);
    // A variance taken as E[x^2] - E[x]^2 would drown in this mean.
    if (channels > 8) std::ranges::for_each(x, [](float& value) { value += 100; });
    const Floats gain = normal(channels);
    const Floats bias = normal(channels);
    const Matrix want = layer_norm({x, channels}, gain, bias, 1e-3);
    for (const Edge edge : kEdges) {
      const Guarded<float> y(x.size(), edge);
      target().layer_norm(view(Rows<float>{Guarded(x, edge).data(), channels}, channels, rows),
                          runtime::view(gain.data(), channels),
                          runtime::view(bias.data(), channels), 1e-3F,
                          view(Rows<float>{y.data(), channels}, channels, rows));
      EXPECT_LE(error({y.values(), channels}, want), kTolerance);
    }
  }
}

TEST_P(Layers, MeanPool) {
  for (int trial = 0; trial < 100; ++trial) {
    const size_t rows = size_near_a_tile();
    const size_t channels = size_near_a_tile();
    const Floats x = normal(rows * channels);
    Matrix want(1, channels);
    for (size_t i = 0; i < x.size(); ++i)
      want.at(0, i % channels) += x[i] / static_cast<double>(rows);
    for (const Edge edge : kEdges) {
      const Guarded<float> y(channels, edge);
      target().mean_pool(view(Rows<float>{Guarded(x, edge).data(), channels}, channels, rows),
                         runtime::view(y.data(), channels));
      EXPECT_LE(error({y.values(), channels}, want), kTolerance) << rows << " x " << channels;
    }
  }
}

TEST_P(Layers, Softmax) {
  for (int trial = 0; trial < 100; ++trial) {
    Floats logits = normal(size_near_a_tile());
    // exp of these would overflow unless the peak is taken off.
    for (float& logit : logits) logit = (10 * logit) + 1000;
    for (const Edge edge : kEdges) {
      const Guarded<double> y(logits.size(), edge);
      auto in_place = runtime::view(y.data(), y.size());
      target().softmax(runtime::view(Guarded(logits, edge).data(), y.size()), in_place, in_place);
      for (size_t i = 0; i < y.size(); ++i) {
        double inverse = 0;
        for (const double other : logits) inverse += std::exp(other - logits[i]);
        EXPECT_NEAR(y.data()[i] * inverse, 1, 1e-12);
      }
    }
  }
}

}  // namespace
}  // namespace extattn::testing
