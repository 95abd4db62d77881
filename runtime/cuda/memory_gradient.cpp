#include "runtime/cuda/memory_gradient.h"

#include <gpu_kernels.h>

#include <algorithm>

#include "runtime/cuda/tiles.h"
#include "runtime/cuda/views.h"

namespace extattn::runtime::gpu {
namespace {

// A part writes as much as a step or two read.
constexpr size_t kLeastPartSteps = 4;

size_t count_tiles(const Tile& tile, const MemoryGradient::Shape& shape) {
  return divide_up(shape.channels, tile.tokens) * divide_up(shape.slots, tile.features);
}

}  // namespace

void add_rows(Queue& queue, const float* terms, size_t columns, size_t rows, size_t groups,
              bool adds, float* after) {
  const Kernels& kernels = queue.device->kernels();
  // NOLINTBEGIN(readability-suspicious-call-argument): a view's rows hold its groups.
  (rows <= 16 ? kernels.add_few_rows : kernels.add_rows)(
      &queue, view(Rows<const float>{terms, rows * columns}, columns, rows, groups), adds,
      for_each_sample(after, columns, groups), for_each_sample(after, columns, groups));
  // NOLINTEND(readability-suspicious-call-argument)
}

MemoryGradient::MemoryGradient(const Device& device, const ExternalForm& form,
                               const extattn_call& call, const Shape& shape, float* gradient,
                               Arena& arena)
    : form_(&form), call_(&call), shape_(shape), gradient_(gradient) {
  // By what the tiles load and multiply for each token.
  kernels_ = &*std::ranges::min_element(device.kernels().gradient_tiles, {}, [&](const auto& each) {
    const Tile& tile = each.tile;
    return count_tiles(tile, shape) *
           (tile.tokens + tile.features + (tile.tokens * tile.features / 64));
  });
  const size_t blocks = count_tiles(kernels_->tile, shape) * form.products();
  const size_t wanted =
      std::max<size_t>(kResidentBlocks * device.properties().multiprocessors / blocks, 1);
  sample_steps_ = divide_up(call.tokens, kernels_->tile.depth);
  const size_t total = call.batch * sample_steps_;
  part_steps_ = std::max(divide_up(total, wanted), kLeastPartSteps);
  if (shape.is_per_sample) {
    part_steps_ = std::clamp<size_t>(sample_steps_, 1, part_steps_);
    sample_steps_ = round_up(sample_steps_, part_steps_);
  }
  parts_ = divide_up(call.batch * sample_steps_, part_steps_);
  // A smaller batch never needs more room than this.
  const size_t most_parts = std::min(wanted, total) + (shape.is_per_sample ? call.batch : 0);
  sums_ = arena
              .take(gradient != nullptr ? most_parts : 0,
                    form.products() * shape.channels * shape.slots)
              .data;
}

void MemoryGradient::run(Queue& queue, const TokenArray& x, Rows<float> weights, bool adds) const {
  if (gradient_ == nullptr) return;
  const extattn_call& call = *call_;
  const auto [channels, slots, is_per_sample, has_dense_slots] = shape_;
  const size_t products = form_->products();
  const size_t floats = channels * slots;
  auto kernel =
      x.strides.token == 1 ? kernels_->memory_gradient_channels_first : kernels_->memory_gradient;
  if (x.strides.channel == 1 && is_in_vectors(x.data, channels, x.strides.token, x.strides.sample))
    kernel = kernels_->memory_gradient_aligned;
  kernel(&queue,
         strided(as_floats(x.data), axis(channels, x.strides.channel),
                 axis(call.tokens, x.strides.token),
                 axis(products, static_cast<std::ptrdiff_t>(channels) * x.strides.channel),
                 axis(call.batch, x.strides.sample)),
         x.type, weights.data != nullptr,
         strided(weights.data, Axis{call.tokens, 1}, Axis{slots, weights.stride},
                 Axis{products, slots * weights.stride},
                 Axis{call.batch, products * slots * weights.stride}),
         call.mask != nullptr, for_each_sample(call.mask, call.tokens, call.batch),
         static_cast<std::uint32_t>(sample_steps_), static_cast<std::int32_t>(part_steps_),
         strided(sums_, Axis{channels, has_dense_slots ? slots : 1},
                 Axis{slots, has_dense_slots ? 1 : channels}, Axis{products, floats},
                 Axis{parts_, products * floats}));

  // Heads that share a memory are more rows to add.
  const size_t memories = form_->memories();
  const size_t parts = is_per_sample ? sample_steps_ / part_steps_ : parts_;
  add_rows(queue, sums_, memories * floats, parts * products / memories,
           is_per_sample ? call.batch : 1, adds && !is_per_sample, gradient_);
}

}  // namespace extattn::runtime::gpu
