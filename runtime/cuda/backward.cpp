#include "runtime/cuda/backward.h"

#include <gpu_kernels.h>

#include <algorithm>
#include <span>

namespace extattn::runtime::gpu {
namespace {

constexpr Steps kNoSteps{Steps::First::none, false, false};

ExternalForm reverse_of(const ExternalForm& form) {
  return {form.out_channels, form.channels, form.slots, form.heads, form.head_mode, kNoSteps};
}

// The first tile whose scores stay in the first cache between the steps.
const GradientKernels& tile_for_steps(const Device& device, size_t slots) {
  constexpr size_t most_scores = 4096;
  const std::span<const GradientKernels> tiles = device.kernels().gradient_tiles;
  return *std::find_if(tiles.begin(), tiles.end() - 1, [&](const GradientKernels& each) {
    return each.tile.tokens * slots <= most_scores;
  });
}

}  // namespace

Backward::Backward(const Device& device, const ExternalForm& form, const extattn_call& call,
                   size_t first_sample, Arena& arena)
    : form_(&form),
      call_(&call),
      adds_(first_sample > 0),
      pairs_(call.weights->memories_per_sample != 0 ? call.batch : 1),
      reverse_form_(reverse_of(form)),
      reverse_weights_{.mk = arena.take(pairs_, form.value_floats()).data,
                       .mv = arena.take(pairs_, form.key_floats()).data,
                       .memories_per_sample = call.weights->memories_per_sample},
      reverse_arrays_{call.gradients->y, typed_arrays(call).y_type, call.gradients->x,
                      typed_arrays(call).x_type},
      reverse_call_{.batch = call.batch,
                    .tokens = call.tokens,
                    .channels_first = call.channels_first,
                    .x_strides = call.gradients->y_strides,
                    .mask = call.mask,
                    .weights = &reverse_weights_,
                    .typed = &reverse_arrays_,
                    .gradients = call.gradients},
      forward_(device, form, call, first_sample, arena),
      reverse_(device, reverse_form_, reverse_call_, first_sample, arena),
      steps_(&tile_for_steps(device, form.slots)),
      chunk_sums_(
          arena.take(call.batch * form.all_slots(), divide_up(call.tokens, steps_->tile.tokens))
              .data),
      column_sums_(arena.take(call.batch, form.all_slots()).data),
      of_mk_(device, form, call,
             {form.inputs(), form.memory_slots(), call.weights->memories_per_sample != 0},
             call.gradients->mk, arena),
      of_mv_(device, form, call,
             {form.outputs(), form.memory_slots(), call.weights->memories_per_sample != 0, true},
             call.gradients->mv, arena),
      of_key_bias_(device, form, call, {form.memory_slots(), 1}, call.gradients->key_bias, arena),
      of_value_bias_(device, form, call, {form.outputs(), 1}, call.gradients->value_bias, arena) {}

void Backward::transpose(Queue& queue, const float* memory, size_t rows, size_t columns,
                         const float* transposed) const {
  const size_t count = pairs_ * form_->memories();
  queue.device->kernels().gather(
      &queue, strided(memory, Axis{rows, columns}, Axis{columns, 1}, Axis{count, rows * columns}),
      EXTATTN_FLOAT32, false, for_each_sample<std::int32_t>(nullptr, columns, count),
      EXTATTN_FLOAT32,
      // NOLINTNEXTLINE(readability-suspicious-call-argument): it is the transpose.
      view(Rows<const float>{transposed, rows * columns}, rows, columns, count));
}

void Backward::through_the_steps(Queue& queue, bool needs_scores_gradient) const {
  const ExternalForm& form = *form_;
  const extattn_call& call = *call_;
  const auto row_step = static_cast<std::int32_t>(form.steps.first);
  const size_t chunk_tokens = steps_->tile.tokens;
  forward_.count_tokens(queue);
  forward_.weigh(queue, call.active_slots, kNoSteps);
  if (needs_scores_gradient) {
    transpose(queue, call.weights->mv, form.outputs(), form.memory_slots(), reverse_weights_.mk);
    reverse_.weigh(queue, nullptr, kNoSteps);
  }
  if (needs_scores_gradient && form.steps.has_column_step) {
    const size_t chunks = divide_up(call.tokens, chunk_tokens);
    forward_.finish(queue, steps_->column_gradient, row_step, reverse_.logits(),
                    forward_.for_each_chunk(chunk_sums_, form.slots, chunks));
    add_rows(queue, chunk_sums_, form.all_slots(), chunks, call.batch, false, column_sums_);
  }
  // This fills the rows with zeros to the end of a memory gradient's last step.
  const size_t chunks = divide_up(round_up(call.tokens, kMostGpuDepth), chunk_tokens);
  forward_.finish(
      queue, steps_->score_gradient, row_step, reverse_.logits(),
      view(Rows<float>{column_sums_, form.all_slots()}, form.slots, form.heads, call.batch),
      reverse_.logits_in_chunks(chunk_tokens, chunks),
      forward_.logits_in_chunks(chunk_tokens, chunks));
}

void Backward::run(Queue& queue) const {
  const ExternalForm& form = *form_;
  const extattn_call& call = *call_;
  const extattn_gradients& of = *call.gradients;
  const extattn_typed arrays = typed_arrays(call);
  const bool needs_scores_gradient = of.x != nullptr || of.mk != nullptr || of.key_bias != nullptr;
  if (needs_scores_gradient || of.mv != nullptr) through_the_steps(queue, needs_scores_gradient);

  const TokenArray of_y{of.y, arrays.y_type, strides_of(call, form.out_channels, of.y_strides)};
  of_mv_.run(queue, of_y, forward_.logit_rows(), adds_);
  of_value_bias_.run(queue, of_y, {}, adds_);

  const Rows<float> of_scores = reverse_.logit_rows();
  const auto row = static_cast<std::ptrdiff_t>(of_scores.stride);
  of_key_bias_.run(queue,
                   {of_scores.data,
                    EXTATTN_FLOAT32,
                    {static_cast<std::ptrdiff_t>(form.all_slots()) * row, 1, row}},
                   {}, adds_);
  of_mk_.run(queue, {arrays.x, arrays.x_type, strides_of(call, form.channels, call.x_strides)},
             of_scores, adds_);
  if (of.x == nullptr) return;
  transpose(queue, call.weights->mk, form.memory_slots(), form.inputs(), reverse_weights_.mv);
  reverse_.read_out(queue);
}

}  // namespace extattn::runtime::gpu
