// Random networks, fused and planned as any model is, against their layers one by one in f64.
#include <map>
#include <string>

#include "pipelines/error.h"
#include "pipelines/graph/builder.h"
#include "pipelines/graph/network.h"
#include "runtime/api/hardware.h"
#include "runtime/threads/threads.h"
#include "tests/support/on_each_target.h"
#include "tests/support/reference_layers.h"

namespace extattn::testing {
namespace {

using model::Builder;
using model::Graph;
using model::TensorId;
using model::Window;

struct Tensors final : model::WeightSource {
  [[nodiscard]] bool has(const std::string& name) const override { return all.contains(name); }
  Floats take(const std::string& name, const model::Shape& /*shape*/) override {
    return all.at(name);
  }

  std::map<std::string, Floats> all;
};

// A graph, and what each of its tensors should hold for one image.
class Graphs : public OnEachTarget {
 protected:
  TensorId start(model::Size size, size_t channels) {
    builder_ = Builder({size, channels});
    weights_.all.clear();
    image_ = normal(size.area() * channels);
    wanted_ = {{image_, channels}};
    return Graph::kInput;
  }

  Activation any_activation() { return kActivations[between(0, kActivations.size() - 1)]; }

  TensorId convolution(TensorId x, size_t outputs, Window window, Activation activation,
                       size_t groups = 1) {
    const std::string name = std::to_string(wanted_.size());
    const auto [grid, inputs, prefix, patch] = builder_.type(x);
    const size_t depth = inputs / groups * window.kernel * window.kernel;
    const Floats& filters = weights_.all[name + ".weight"] = normal(outputs * depth, depth);
    const Floats& bias = weights_.all[name + ".bias"] = normal(outputs, 4);
    const runtime::ConvolutionShape shape{grid.height,   grid.width,    inputs,        outputs,
                                          window.kernel, window.stride, window.padding};
    wanted_.push_back(activated(convolve(wanted_[x], shape, groups, filters, bias), activation));
    return builder_.convolution(x, outputs, window,
                                {.name = name, .groups = groups, .activation = activation});
  }

  TensorId pointwise(TensorId x, size_t outputs, Activation activation = Activation::none) {
    return convolution(x, outputs, {1, 1}, activation);
  }

  TensorId add(TensorId x, TensorId residual, Activation activation = Activation::none) {
    wanted_.push_back(activated(testing::add(wanted_[x], wanted_[residual]), activation));
    return builder_.add(x, residual, activation);
  }

  TensorId mean(TensorId x) {
    Matrix sum(1, wanted_[x].columns);
    for (size_t i = 0; i < wanted_[x].values.size(); ++i)
      sum.values[i % sum.columns] += wanted_[x].values[i] / static_cast<double>(wanted_[x].rows);
    wanted_.push_back(sum);
    return builder_.mean(x);
  }

  TensorId excite(TensorId x, TensorId gate) {
    Matrix scaled = wanted_[x];
    for (size_t i = 0; i < scaled.values.size(); ++i)
      scaled.values[i] *= hard_sigmoid(wanted_[gate].values[i % scaled.columns]);
    wanted_.push_back(scaled);
    return builder_.excite(x, gate);
  }

  TensorId max_pool(TensorId x) {
    const TensorId y = builder_.max_pool(x, {3, 2, 1});
    const model::Size from = builder_.type(x).grid;
    const model::Size to = builder_.type(y).grid;
    Matrix peaks(to.area(), wanted_[x].columns);
    std::ranges::fill(peaks.values, -INFINITY);
    for (size_t i = 0; i < 9 * peaks.values.size(); ++i) {
      const size_t pixel = i / 9 / peaks.columns;
      const size_t line = (pixel / to.width * 2) + (i % 9 / 3) - 1;
      const size_t column = (pixel % to.width * 2) + (i % 3) - 1;
      if (line >= from.height || column >= from.width) continue;
      peaks.values[i / 9] = std::max(
          peaks.values[i / 9], wanted_[x].at((line * from.width) + column, i / 9 % peaks.columns));
    }
    wanted_.push_back(peaks);
    return y;
  }

  TensorId concatenate(TensorId x, TensorId more) {
    Matrix both(wanted_[x].rows, wanted_[x].columns + wanted_[more].columns);
    for (size_t i = 0; i < both.values.size(); ++i) {
      const size_t column = i % both.columns;
      both.values[i] = column < wanted_[x].columns
                           ? wanted_[x].at(i / both.columns, column)
                           : wanted_[more].at(i / both.columns, column - wanted_[x].columns);
    }
    wanted_.push_back(both);
    return builder_.concatenate(x, more);
  }

  // A network gives one row, so each pixel gets a share of its own in that.
  void expect_right(TensorId x, extattn_precision precision) {
    Floats marks = normal(wanted_[x].values.size());
    wanted_.push_back(testing::add(wanted_[x], {marks, wanted_[x].columns}));
    x = builder_.embed(x, 0, [&](model::WeightSource&) { return marks; });
    x = mean(add(x, x, Activation::relu));

    if (is_gpu()) precision = EXTATTN_F32;
    runtime::Hardware hardware;
    check(runtime::choose_hardware({.target = target_name(), .precision = precision}, hardware));
    const model::Network network(std::move(builder_).finish(x, x, 0), weights_,
                                 model::Backend::make(hardware));
    Floats alone(wanted_[x].columns);
    Workspace workspace;
    network.run(image_, {.embeddings = alone}, workspace, {});
    EXPECT_LE(error({alone, alone.size()}, wanted_[x]), kTolerances[precision] / 4);

    // Neither threads nor the rest of a batch may change a bit.
    runtime::Threads threads;
    check(threads.init(3));
    Floats batch = normal(image_.size());
    batch.insert(batch.end(), image_.begin(), image_.end());
    Floats both(2 * alone.size());
    network.run(batch, {.embeddings = both}, workspace, threads.team());
    const Floats second(both.begin() + std::ssize(alone), both.end());
    if (is_gpu()) {
      EXPECT_LE(error({second, second.size()}, wanted_[x]), kTolerance / 4);
    } else {
      EXPECT_EQ(second, alone);
    }
  }

  // A GPU here is an emulator.
  static int rounds(int count) { return is_gpu() ? trials(count / 3) : trials(count); }

 private:
  Builder builder_{{{1, 1}, 1}};
  Tensors weights_;
  Floats image_;
  std::vector<Matrix> wanted_;
};
EXTATTN_ON_EACH_TARGET(Graphs);

TEST_P(Graphs, InvertedResidual) {
  for (int trial = 0; trial < rounds(45); ++trial) {
    SCOPED_TRACE(trial);
    // Some are too large to be kept whole.
    const size_t most = trial % 4 == 3 && !is_gpu() ? 44 : 15;
    const size_t channels = between(3, 20);
    const size_t hidden = between(2, 140);
    const size_t side = 1 + (2 * between(1, 3));
    const size_t stride = between(1, 2);
    const TensorId x = pointwise(start({between(1, most), between(1, most)}, 3), channels);
    TensorId y = pointwise(x, hidden, any_activation());
    y = convolution(y, hidden, {side, stride, side / 2}, any_activation(), hidden);
    if (trial % 2 == 0)
      y = excite(y, pointwise(pointwise(mean(y), between(1, 40), Activation::relu), hidden));
    y = pointwise(y, channels);
    expect_right(stride == 1 ? add(y, x) : y, kPrecisions[trial % 3]);
  }
}

// Most of these are large enough for Winograd's transforms.
TEST_P(Graphs, ResidualBlock) {
  for (int trial = 0; trial < rounds(12); ++trial) {
    SCOPED_TRACE(trial);
    const size_t channels = is_gpu() ? 9 : between(32, 70);
    TensorId x = start({between(21, 38), between(21, 30)}, 3);
    x = max_pool(convolution(x, channels, {3, 1, 1}, Activation::relu));
    TensorId y = convolution(x, is_gpu() ? 7 : between(32, 70), {3, 1, 1}, any_activation());
    y = convolution(y, channels, {3, 1, 1}, Activation::none);
    expect_right(add(y, x, Activation::relu), kPrecisions[trial % 3]);
  }
}

// On a CPU these take Winograd's small tile, or in int8 the bound that an activation gives.
TEST_P(Graphs, SmallWideResidualBlock) {
  for (int trial = 0; trial < rounds(6); ++trial) {
    SCOPED_TRACE(trial);
    const size_t channels = is_gpu() ? 8 : 8 * between(16, 18);
    const TensorId x =
        pointwise(start({between(7, 10), between(5, 8)}, 3), channels, any_activation());
    const TensorId y = convolution(x, is_gpu() ? 7 : between(32, 40), {3, 1, 1}, any_activation());
    expect_right(add(convolution(y, channels, {3, 1, 1}, Activation::none), x, Activation::relu),
                 kPrecisions[(trial + 2) % 3]);
  }
}

TEST_P(Graphs, GroupedConvolutionAndConcatenation) {
  for (int trial = 0; trial < rounds(30); ++trial) {
    SCOPED_TRACE(trial);
    const size_t groups = between(2, 8);
    const size_t side = 1 + (2 * between(0, 1));
    const TensorId x = pointwise(start({between(1, 9), between(1, 9)}, 5), groups * between(1, 20));
    const TensorId y =
        convolution(x, groups * between(1, 20), {side, 1, side / 2}, any_activation(), groups);
    expect_right(concatenate(x, y), kPrecisions[trial % 3]);
  }
}

TEST_P(Graphs, WideMlpWhoseInputIsItsResidual) {
  for (int trial = 0; trial < rounds(12); ++trial) {
    SCOPED_TRACE(trial);
    const size_t channels = between(20, 70);
    const TensorId x = pointwise(start({between(1, 20), 2}, 4), channels);
    const TensorId y = pointwise(pointwise(x, between(700, 1700), any_activation()), channels);
    expect_right(add(y, x, kActivations[trial % 2]), kPrecisions[trial % 3]);
  }
}

TEST(MemoryPlan, AChainNeedsRoomForTwoTensorsHoweverLongItIs) {
  Builder builder({{10, 10}, 16});
  TensorId x = Graph::kInput;
  for (int i = 0; i < 50; ++i) x = builder.linear(x, 16, "layer");
  x = builder.mean(x);
  EXPECT_EQ(model::MemoryPlan(std::move(builder).finish(x, x, 0), 16).floats, 2 * 1600);
}

}  // namespace
}  // namespace extattn::testing
