#include "runtime/cuda/external_attention.h"

#include "runtime/cuda/tiles.h"
#include "runtime/cuda/views.h"

namespace extattn::runtime::gpu {

size_t ExternalAttention::logit_floats(const ExternalForm& form, size_t tokens) {
  return form.all_slots() * round_up(tokens, kLogitRowGroup);
}

ExternalAttention::ExternalAttention(const Device& device, const ExternalForm& form,
                                     const extattn_call& call, const Strides& x_strides,
                                     Arena& arena)
    : kernels_(&device.kernels()), form_(&form), call_(&call), x_strides_(x_strides) {
  const size_t segments = form.is_full() ? form.heads : 1;
  const size_t heads = call.batch * form.heads;
  first_pass_ = &choose_tile(device, kernels_->attention_tiles,
                             {call.tokens, form.slots, form.inputs(), 1, heads, true});
  second_pass_ =
      &choose_tile(device, kernels_->attention_tiles,
                   {call.tokens, form.outputs(), form.slots, segments, heads / segments});
  chunks_ = divide_up(call.tokens, first_pass_->tile.tokens);
  const size_t columns = heads * form.slots;
  logits_ = arena.take(columns, round_up(call.tokens, kLogitRowGroup));
  // Room for the smallest chunks, so that a smaller batch never needs more.
  peaks_ = arena.take(divide_up(call.tokens, kLeastGpuChunk), columns).data;
  totals_ = arena.take(divide_up(call.tokens, kLeastGpuChunk), columns).data;
  logsumexp_ = arena.take(1, columns).data;
  gate_sums_ = arena.take<double>(call.batch, call.tokens).data;
  chosen_ = arena.take<std::int64_t>(1, call.batch).data;
  live_counts_ = form.scale_by_tokens && call.mask != nullptr
                     ? arena.take<std::int32_t>(1, call.batch).data
                     : nullptr;
}

bool ExternalAttention::is_gated() const {
  return call_->weights->gate_weight != nullptr && call_->active_slots == nullptr;
}

size_t ExternalAttention::per_sample(size_t floats) const {
  return call_->weights->memories_per_sample != 0 ? floats : 0;
}

const std::int64_t* ExternalAttention::choose_slots(Queue& queue) const {
  const extattn_call& call = *call_;
  if (!is_gated() && call.used_slots == nullptr) return call.active_slots;
  const extattn_weights& weights = *call.weights;
  auto sums = for_each_sample(gate_sums_, call.tokens, call.batch);
  if (is_gated()) {
    kernels_->gate_tokens(
        &queue,
        strided(call.x, axis(form_->channels, x_strides_.channel),
                axis(call.tokens, x_strides_.token), axis(call.batch, x_strides_.sample)),
        view(weights.gate_weight, form_->channels), sums);
  }
  std::int64_t* const chosen = call.used_slots != nullptr ? call.used_slots : chosen_;
  kernels_->choose_slots(
      &queue, is_gated(), sums, weights.gate_bias != nullptr, view(weights.gate_bias, 1),
      call.mask != nullptr, for_each_sample(call.mask, call.tokens, call.batch),
      call.active_slots != nullptr, view(call.active_slots, call.batch),
      static_cast<std::int32_t>(form_->slots), for_each_sample(chosen, 1, call.batch));
  return chosen;
}

void ExternalAttention::weigh(Queue& queue, const std::int64_t* chosen) const {
  const extattn_call& call = *call_;
  const ExternalForm& form = *form_;
  const extattn_weights& weights = *call.weights;
  const size_t slots = form.slots;
  const size_t inputs = form.inputs();
  const size_t own_slots = form.head_mode == EXTATTN_HEADS_SHARED ? 0 : slots;
  const auto own_channels = static_cast<std::ptrdiff_t>(form.is_full() ? 0 : inputs);
  const size_t chunk_tokens = first_pass_->tile.tokens;
  const size_t columns = form.all_slots();
  const auto by_chunk = [&](float* sums) {
    return strided(sums, Axis{slots, 1}, Axis{chunks_, columns}, Axis{form.heads, slots},
                   Axis{call.batch, chunks_ * columns});
  };
  auto kernel = x_strides_.channel == 1 ? first_pass_->weigh : first_pass_->weigh_strided;
  if (x_strides_.channel == 1 && is_in_vectors(weights.mk, inputs) &&
      is_in_vectors(call.x, x_strides_.token, x_strides_.sample)) {
    kernel = first_pass_->weigh_aligned;
  }
  kernel(&queue,
         strided(call.x, axis(inputs, x_strides_.channel), axis(call.tokens, x_strides_.token),
                 axis(form.heads, own_channels * x_strides_.channel),
                 axis(call.batch, x_strides_.sample)),
         strided(weights.mk, Axis{inputs, 1}, Axis{slots, inputs},
                 Axis{form.heads, own_slots * inputs},
                 Axis{call.batch, per_sample(form.key_floats())}),
         weights.key_bias != nullptr,
         strided(weights.key_bias, Axis{slots, 1}, Axis{form.heads, own_slots}),
         call.mask != nullptr, for_each_sample(call.mask, call.tokens, call.batch),
         chosen != nullptr, view(chosen, call.batch), static_cast<std::int32_t>(form.steps.first),
         strided(logits_.data, Axis{chunk_tokens, 1}, Axis{slots, logits_.stride},
                 Axis{chunks_, chunk_tokens}, Axis{form.heads, slots * logits_.stride},
                 Axis{call.batch, columns * logits_.stride}),
         by_chunk(peaks_), by_chunk(totals_));

  if (!form.steps.has_column_step) return;
  const auto all_heads = [&](const float* sums) {
    return view(Rows<const float>{sums, chunks_ * columns}, columns, chunks_, call.batch);
  };
  (chunks_ <= 16 ? kernels_->column_logsumexp_of_few_chunks : kernels_->column_logsumexp)(
      &queue, all_heads(peaks_), all_heads(totals_), form.steps.column_floor,
      for_each_sample(logsumexp_, columns, call.batch));
}

template <typename Kernel, typename... Arguments>
void ExternalAttention::finish(Queue& queue, Kernel kernel, Arguments&&... arguments) const {
  const ExternalForm& form = *form_;
  const size_t samples = call_->batch;
  kernel(&queue,
         strided(logits_.data, Axis{call_->tokens, 1}, Axis{form.slots, logits_.stride},
                 Axis{form.heads, form.slots * logits_.stride},
                 Axis{samples, form.all_slots() * logits_.stride}),
         form.steps.has_column_step,
         view(Rows<float>{logsumexp_, form.all_slots()}, form.slots, form.heads, samples),
         form.steps.ends_with_rows, form.steps.row_floor,
         static_cast<std::int32_t>(form.scale_by_tokens ? call_->tokens : 1),
         live_counts_ != nullptr, view(live_counts_, samples), arguments...);
}

void ExternalAttention::read_out(Queue& queue) const {
  const extattn_call& call = *call_;
  const ExternalForm& form = *form_;
  const extattn_weights& weights = *call.weights;
  const size_t segments = form.is_full() ? form.heads : 1;
  const size_t heads = form.heads / segments;
  const size_t outputs = form.outputs();
  const size_t own_outputs = form.memories() > 1 ? outputs : 0;
  const Strides y = dense_strides(call, form.out_channels);
  auto kernel = is_in_vectors(weights.mv, form.slots) ? second_pass_->read_out_aligned
                                                      : second_pass_->read_out;
  if (call.channels_first != 0) kernel = second_pass_->read_out_channels_first;
  finish(queue, kernel,
         strided(weights.mv, Axis{form.slots, 1}, Axis{outputs, form.memory_slots()},
                 Axis{segments, form.slots}, Axis{heads, own_outputs * form.slots},
                 Axis{call.batch, per_sample(form.value_floats())}),
         weights.value_bias != nullptr,
         strided(weights.value_bias, Axis{outputs, 1}, Axis{heads, own_outputs}),
         call.mask != nullptr, for_each_sample(call.mask, call.tokens, call.batch),
         strided(call.y, axis(call.tokens, y.token), axis(outputs, y.channel),
                 axis(heads, static_cast<std::ptrdiff_t>(outputs) * y.channel),
                 axis(call.batch, y.sample)));
}

void ExternalAttention::run(Queue& queue) const {
  if (live_counts_ != nullptr) {
    kernels_->count_tokens(&queue, for_each_sample(call_->mask, call_->tokens, call_->batch),
                           for_each_sample(live_counts_, 1, call_->batch));
  }
  weigh(queue, choose_slots(queue));
  read_out(queue);
  if (call_->attention == nullptr) return;
  const size_t columns = form_->all_slots();
  finish(queue, kernels_->copy_out,
         strided(call_->attention, Axis{call_->tokens, columns}, Axis{form_->slots, 1},
                 Axis{form_->heads, form_->slots}, Axis{call_->batch, call_->tokens * columns}));
}

}  // namespace extattn::runtime::gpu
