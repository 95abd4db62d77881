#include "pipelines/graph/cpu/pointwise.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <vector>

#include "pipelines/error.h"
#include "pipelines/graph/cpu/kernels.h"

namespace extattn::model::cpu {
namespace {

using runtime::Arena;
using runtime::Destination;
using runtime::Range;
using runtime::Rows;
using runtime::Team;

// In f32 a narrower layer saves less by pairing than by reading its rows in place.
constexpr size_t kLeastPairedRowWidth = 64;

// ResNet-50's first convolutions of this shape would alone double its error in int8. They are so
// shallow that bytes save little.
constexpr size_t kMostShallowInputs = 64;
constexpr size_t kLeastWideOutputs = 256;

runtime::Cpu with_precision_for(const runtime::Cpu& cpu, const LoadedFilters& filters) {
  const runtime::ConvolutionShape& shape = filters.shape;
  const bool is_shallow = !filters.is_linear && shape.in_channels <= kMostShallowInputs &&
                          shape.out_channels >= kLeastWideOutputs;
  return is_shallow || filters.follows_pool ? at_least_16_bits(cpu) : cpu;
}

class PointwiseKernel final : public Kernel {
 public:
  PointwiseKernel(const runtime::Cpu& cpu, const LoadedConvolution& layer)
      : product_(with_precision_for(cpu, layer.filters), Pointwise::all_of(layer.filters),
                 layer.y_stride),
        activation_(layer.filters.activation),
        rows_(layer.rows) {}

  [[nodiscard]] size_t scratch_bytes(size_t images, const Team& team) const override {
    Arena arena;
    arena.take_for_each(team.size(), product_.scratch_floats(images * rows_));
    return arena.bytes();
  }

  void run(const Call& call) const override {
    const Rows<float> scratch =
        Arena(call.scratch).take_for_each(call.team.size(), product_.scratch_floats(call.rows));
    call.team.for_work(product_.work(call.rows))
        .parallel_for(call.rows, kMostTileRows, [&](size_t worker, Range part) {
          product_.run(call.x.from(part.begin), call.to(activation_).from(part.begin), part.size(),
                       scratch[worker]);
        });
  }

 private:
  Pointwise product_;
  Activation activation_;
  size_t rows_;
};

// A wide MLP is run as a sum of narrower ones, so that its hidden values stay in cache.
class MlpKernel final : public Kernel {
 public:
  MlpKernel(const runtime::Cpu& cpu, const LoadedFilters& in, const LoadedConvolution& layer)
      : hidden_activation_(in.activation),
        activation_(layer.filters.activation),
        rows_(layer.rows) {
    const size_t hidden = in.shape.out_channels;
    // Each slice but the first has a residual.
    const size_t count = may_follow_residual(activation_) ? runtime::divide_up(hidden, kSlice) : 1;
    width_ = runtime::round_up(runtime::divide_up(hidden, count), count > 1 ? 64 : kTokenGroup);
    Range{0, hidden}.in_steps(width_, [&](Range part) {
      Pointwise::Weights first = Pointwise::all_of(in);
      first.matrix = first.matrix.from(part.begin);
      first.bias += part.begin;
      Pointwise::Weights second = Pointwise::all_of(layer.filters);
      second.matrix = second.matrix.from(0, part.begin);
      if (part.begin > 0) second.bias = nullptr;
      first.outputs = second.inputs = part.size();
      slices_.push_back({{cpu, first, width_}, {cpu, second, layer.y_stride}});
    });
  }

  [[nodiscard]] size_t scratch_bytes(size_t images, const Team& team) const override {
    Arena arena;
    static_cast<void>(take_scratch(arena, images * rows_, team));
    return arena.bytes();
  }

  // Rows do not meet here, so a worker takes its own through all of it.
  void run(const Call& call) const override {
    Arena arena(call.scratch);
    const Scratch scratch = take_scratch(arena, call.rows, call.team);
    const Team workers = call.team.for_work(2 * slices_.size() * slices_[0].in.work(call.rows));
    workers.parallel_for(call.rows, kTokenGroup, [&](size_t worker, Range part) {
      part.in_steps(runtime::tall_step(part.size()), [&](Range rows) {
        const Rows<float> hidden{scratch.hidden[worker], width_};
        Destination to = call.to(Activation::none).from(rows.begin);
        for (const Slice& slice : slices_) {
          slice.in.run(call.x.from(rows.begin), {hidden, nullptr, hidden_activation_}, rows.size(),
                       scratch.for_products[worker]);
          if (&slice == &slices_.back()) to.activation = activation_;
          slice.out.run(hidden, to, rows.size(), scratch.for_products[worker]);
          to.residual = to.y.data;
        }
      });
    });
  }

 private:
  static constexpr size_t kSlice = 768;

  struct Slice {
    Pointwise in;
    Pointwise out;
  };

  struct Scratch {
    Rows<float> hidden;
    Rows<float> for_products;
  };

  Scratch take_scratch(Arena& arena, size_t rows, const Team& team) const {
    size_t floats = 0;
    for (const Slice& slice : slices_)
      floats = std::max({floats, slice.in.scratch_floats(rows), slice.out.scratch_floats(rows)});
    return {arena.take_for_each(team.size(), std::min(rows, runtime::kTallRows) * width_),
            arena.take_for_each(team.size(), floats)};
  }

  Activation hidden_activation_;
  Activation activation_;
  size_t rows_;
  size_t width_;
  std::vector<Slice> slices_;
};

}  // namespace

Pointwise::Weights Pointwise::all_of(const LoadedFilters& filters) {
  const size_t inputs = filters.shape.in_channels;
  return {{filters.weights.data(), inputs},
          filters.bias.data(),
          filters.shape.out_channels,
          inputs,
          {.meets_outliers = filters.is_linear, .least_input = filters.least_input}};
}

Pointwise::Pointwise(const runtime::Cpu& cpu, const Weights& weights, size_t y_stride) {
  auto [matrix, bias, outputs, inputs, uses] = weights;
  uses.may_pair = cpu.precision != EXTATTN_F32 || std::min(outputs, inputs) >= kLeastPairedRowWidth;
  check(linear_.init(cpu, matrix, bias, outputs, inputs, uses));
  linear_.pad_outputs_within(y_stride);
}

size_t Pointwise::scratch_floats(size_t rows) const {
  // A worker's share may be a single row.
  return runtime::Linear::scratch_floats(linear_.inputs(), reads_in_place(rows) ? 1 : rows);
}

void Pointwise::run(Rows<const float> x, const Destination& to, size_t rows, float* scratch) const {
  if (!reads_in_place(rows)) {
    linear_.run(x, to, rows, scratch);
    return;
  }
  const size_t step = std::min(rows, runtime::rows_in_place(linear_.inputs()));
  std::array<std::int32_t, runtime::kTallRows> starts;
  for (size_t row = 0; row < step; ++row) starts[row] = static_cast<std::int32_t>(row * x.stride);
  Range{0, rows}.in_steps(step, [&](Range some) {
    linear_.convolve({runtime::Operand::plain(x.from(some.begin)), 1, starts.data()}, some.size(),
                     to.from(some.begin));
  });
}

std::unique_ptr<Kernel> make_pointwise(const runtime::Cpu& cpu, const LoadedConvolution& layer) {
  if (layer.producer) return std::make_unique<MlpKernel>(cpu, *layer.producer, layer);
  return std::make_unique<PointwiseKernel>(cpu, layer);
}

}  // namespace extattn::model::cpu
