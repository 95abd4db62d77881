#include "pipelines/graph/layer_loader.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "pipelines/error.h"
#include "pipelines/graph/attention_weights.h"
#include "pipelines/graph/outliers.h"

namespace extattn::model {
namespace {

using runtime::Range;
using std::size_t;
using Loaded = std::unique_ptr<Kernel>;

// PyTorch's default, which every supported family keeps.
constexpr double kBatchNormEps = 1e-5;

// A channel that died in training has weights so small that its products would be slow denormals.
constexpr double kLeastWeight = 1e-18;

// Calls work(Range) on a share of the call's rows for each worker.
template <typename Work>
void for_rows(const Call& call, size_t values_a_row, const Work& work) {
  // Moving a value takes about as long as 16 multiply-adds.
  call.team.for_work(call.rows * values_a_row * 16)
      .parallel_for(call.rows, kTokenGroup, [&](size_t, Range part) { work(part); });
}

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(std::unique_ptr<runtime::Engine> engine, const TensorType& type, bool is_device)
      : engine_(std::move(engine)), type_(type), is_device_(is_device) {
    check(engine_->check_limits(call_for(1)));
  }

  [[nodiscard]] size_t scratch_bytes(size_t images, const runtime::Team& team) const override {
    return engine_->workspace_bytes(call_for(images), team);
  }

  void run(const Call& call) const override {
    extattn_call all = call_for(call.images);
    all.x = call.x.data;
    all.y = call.y.data;
    all.workspace = call.scratch;
    all.attention = call.attention;
    check(engine_->check_limits(all));
    check(engine_->run(all, call.other.data, call.team));
  }

 private:
  [[nodiscard]] extattn_call call_for(size_t images) const {
    return {.batch = images * type_.sequences(),
            .tokens = type_.tokens(),
            .on_device = is_device_ ? 1 : 0};
  }

  std::unique_ptr<runtime::Engine> engine_;
  TensorType type_;
  bool is_device_;
};

}  // namespace

Loaded LayerLoader::load(const Layer& layer, size_t rows) {
  const Site site{graph_->tensors[layer.x], graph_->tensors[layer.y], plan_->places[layer.x].stride,
                  plan_->places[layer.y].stride, rows};
  return std::visit([&](const auto& operation) { return load(operation, site); }, layer.operation);
}

std::vector<float> LayerLoader::take(const std::string& name, const Shape& shape) {
  if (const auto early = rescaled_.extract(name)) return std::move(early.mapped());
  std::vector<float> values = weights_->take(name, shape);
  parameters_ += values.size();
  return values;
}

KeptTaps LayerLoader::keep(const RowTaps& taps) {
  return {{backend_->keep(taps.sources), taps.taps}, {backend_->keep(taps.shares), taps.taps}};
}

LoadedFilters LayerLoader::load_filters(const op::Filters& filters) {
  const size_t outputs = filters.shape.out_channels;
  Shape shape{outputs, filters.shape.in_channels / filters.groups};
  if (!filters.is_linear) shape.resize(4, filters.shape.kernel);
  LoadedFilters loaded{filters, take(filters.name + ".weight", shape)};
  loaded.bias =
      filters.has_bias ? take(filters.name + ".bias", {outputs}) : std::vector<float>(outputs);
  if (filters.batch_norm.empty()) return loaded;

  const auto gain = take(filters.batch_norm + ".weight", {outputs});
  const auto shift = take(filters.batch_norm + ".bias", {outputs});
  const auto mean = weights_->take(filters.batch_norm + ".running_mean", {outputs});
  const auto variance = weights_->take(filters.batch_norm + ".running_var", {outputs});
  if (std::ranges::min(variance) < 0)
    throw Error("tensor " + filters.batch_norm + ".running_var holds a negative variance");
  for (size_t output = 0; output < outputs; ++output) {
    const double factor = gain[output] / std::sqrt(variance[output] + kBatchNormEps);
    loaded.bias[output] =
        static_cast<float>(((loaded.bias[output] - mean[output]) * factor) + shift[output]);
    for (float& weight : std::span(&loaded.weights[output * filters.depth()], filters.depth())) {
      const double folded = weight * factor;
      weight = static_cast<float>(std::abs(folded) < kLeastWeight ? 0 : folded);
    }
  }
  return loaded;
}

Loaded LayerLoader::load(const op::Convolution& convolution, const Site& site) {
  std::optional<LoadedFilters> producer;
  if (convolution.producer) producer = load_filters(*convolution.producer);
  return backend_->convolution({load_filters(convolution.filters), std::move(producer),
                                site.y.rows(), site.x_stride, site.y_stride});
}

Loaded LayerLoader::load(const op::Attention& attention, const Site& site) {
  const AttentionWeights weights(*this, attention);
  if (const auto& external = attention.form.external) {
    memories_.push_back({blocks_, site.x, external->heads, external->slots,
                         memories_.empty() ? 0 : memories_.back().end(),
                         weights.value_lengths(*external)});
  }
  ++blocks_;
  return std::make_unique<AttentionKernel>(
      backend_->attention(attention.form, weights.pointers, site.rows == 1 && site.y.rows() > 1),
      site.x, backend_->traits().is_device);
}

Loaded LayerLoader::load(const op::LayerNorm& norm, const Site& site) {
  const size_t channels = site.x.channels;
  std::vector<float> gain = take(norm.name + ".weight", {channels});
  std::vector<float> bias = take(norm.name + ".bias", {channels});
  if (backend_->traits().precision == EXTATTN_INT8 && norm.reader_rows > 0) {
    std::vector<float> matrix = take(norm.reader, {norm.reader_rows, channels});
    std::vector<float> factors = tame_outliers(gain, bias, matrix);
    rescaled_[norm.reader] = std::move(matrix);
    if (norm.makes_embedding) embedding_factors_ = std::move(factors);
  }
  return make_kernel([backend = backend_, gain = backend_->keep(gain), bias = backend_->keep(bias),
                      eps = norm.eps, channels](const Call& call) {
    for_rows(call, channels, [&](Range part) {
      backend->layer_norm(call.x.from(part.begin), gain, bias, eps, call.y.from(part.begin),
                          {part.size(), channels});
    });
  });
}

Loaded LayerLoader::load(const op::Add& add, const Site& site) {
  const size_t rows = site.y.rows();
  return make_kernel([backend = backend_, taps = keep(copy_taps(rows)), add, rows,
                      channels = site.y.channels](const Call& call) {
    Range{0, call.rows}.in_steps(rows, [&](Range image) {
      backend->blend(call.x.from(image.begin), taps, call.to(add.activation).from(image.begin),
                     {image.size(), channels});
    });
  });
}

Loaded LayerLoader::load(const op::Blend& blend, const Site& site) {
  const size_t channels = site.y.channels;
  const float* constant = nullptr;
  if (blend.constant) {
    const std::vector<float> dense = blend.constant(*this);
    std::vector<float> padded(site.y.rows() * site.y_stride);
    for (size_t row = 0; row < site.y.rows(); ++row)
      std::copy_n(&dense[row * channels], channels, &padded[row * site.y_stride]);
    constant = backend_->keep(padded);
  }
  return make_kernel(
      [backend = backend_, taps = keep(blend.taps), constant, channels](const Call& call) {
        for_rows(call, channels * taps.taps(), [&](Range part) {
          backend->blend(call.x, taps.from(part.begin),
                         runtime::Destination{call.y, constant}.from(part.begin),
                         {part.size(), channels});
        });
      });
}

Loaded LayerLoader::load(const op::Max& max, const Site& site) {
  return make_kernel([backend = backend_, taps = keep(max.taps),
                      channels = site.y.channels](const Call& call) {
    for_rows(call, channels * taps.taps(), [&](Range part) {
      backend->max(call.x, taps.from(part.begin), call.y.from(part.begin), {part.size(), channels});
    });
  });
}

Loaded LayerLoader::load(const op::Mean& mean, const Site& site) {
  return make_kernel([backend = backend_, mean, channels = site.y.channels](const Call& call) {
    backend->mean(call.x.from(mean.rows.begin), call.y.data, {mean.rows.size(), channels});
  });
}

Loaded LayerLoader::load(const op::Excite& /*excite*/, const Site& site) {
  return make_kernel([backend = backend_, channels = site.y.channels](const Call& call) {
    for_rows(call, channels, [&](Range part) {
      backend->excite(call.x.from(part.begin), call.other.data, call.y.from(part.begin),
                      {part.size(), channels});
    });
  });
}

Loaded LayerLoader::load(const op::Concatenate& /*concatenate*/, const Site& site) {
  return make_kernel([backend = backend_, taps = keep(copy_taps(site.y.rows())),
                      first = site.x.channels, all = site.y.channels](const Call& call) {
    backend->blend(call.x, taps, {call.y}, {call.rows, first});
    backend->blend(call.other, taps, {call.y.from(0, first)}, {call.rows, all - first});
  });
}

}  // namespace extattn::model
