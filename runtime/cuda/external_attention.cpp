#include "runtime/cuda/external_attention.h"

#include "runtime/cuda/tiles.h"

namespace extattn::runtime::gpu {

size_t ExternalAttention::logit_floats(const ExternalForm& form, size_t tokens) {
  return form.all_slots() * round_up(tokens, kLogitRowGroup);
}

ExternalAttention::ExternalAttention(const Device& device, const ExternalForm& form,
                                     const extattn_call& call, size_t first_sample, Arena& arena)
    : kernels_(&device.kernels()),
      form_(&form),
      call_(&call),
      first_sample_(first_sample),
      arrays_(typed_arrays(call)),
      x_strides_(strides_of(call, form.channels, call.x_strides)) {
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
  const size_t most_chunks = call.gradients == nullptr ? divide_up(call.tokens, kLeastGpuChunk) : 0;
  peaks_ = arena.take(most_chunks, columns).data;
  totals_ = arena.take(most_chunks, columns).data;
  logsumexp_ = arena.take(1, columns).data;
  if (call.column_logsumexp != nullptr) logsumexp_ = call.column_logsumexp;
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
        strided(as_floats(arrays_.x), axis(form_->channels, x_strides_.channel),
                axis(call.tokens, x_strides_.token), axis(call.batch, x_strides_.sample)),
        arrays_.x_type, view(weights.gate_weight, form_->channels), sums);
  }
  std::int64_t* const chosen = call.used_slots != nullptr ? call.used_slots : chosen_;
  kernels_->choose_slots(
      &queue, is_gated(), sums, weights.gate_bias != nullptr, view(weights.gate_bias, 1),
      call.mask != nullptr, for_each_sample(call.mask, call.tokens, call.batch),
      call.active_slots != nullptr, view(call.active_slots, call.batch),
      static_cast<std::int32_t>(form_->slots), for_each_sample(chosen, 1, call.batch));
  return chosen;
}

View<5> ExternalAttention::logits_in_chunks(size_t chunk_tokens, size_t chunks) const {
  return strided(logits_.data, Axis{chunk_tokens, 1}, Axis{form_->slots, logits_.stride},
                 Axis{chunks, chunk_tokens}, Axis{form_->heads, form_->slots * logits_.stride},
                 Axis{call_->batch, form_->all_slots() * logits_.stride});
}

View<4> ExternalAttention::for_each_chunk(float* sums, size_t slots, size_t chunks) const {
  const size_t columns = form_->all_slots();
  return strided(sums, Axis{slots, 1}, Axis{chunks, columns}, Axis{form_->heads, form_->slots},
                 Axis{call_->batch, chunks * columns});
}

void ExternalAttention::weigh(Queue& queue, const std::int64_t* chosen, const Steps& steps) const {
  const extattn_call& call = *call_;
  const ExternalForm& form = *form_;
  const extattn_weights& weights = *call.weights;
  const size_t slots = form.slots;
  const size_t inputs = form.inputs();
  const size_t own_slots = form.head_mode == EXTATTN_HEADS_SHARED ? 0 : slots;
  const auto own_channels = static_cast<std::ptrdiff_t>(form.is_full() ? 0 : inputs);
  const size_t columns = form.all_slots();
  const size_t summed = steps.has_column_step ? slots : 0;
  auto kernel = x_strides_.channel == 1 ? first_pass_->weigh : first_pass_->weigh_strided;
  if (x_strides_.channel == 1 && is_in_vectors(weights.mk, inputs) &&
      is_in_vectors(arrays_.x, x_strides_.token, x_strides_.sample)) {
    kernel = first_pass_->weigh_aligned;
  }
  kernel(&queue,
         strided(as_floats(arrays_.x), axis(inputs, x_strides_.channel),
                 axis(call.tokens, x_strides_.token),
                 axis(form.heads, own_channels * x_strides_.channel),
                 axis(call.batch, x_strides_.sample)),
         arrays_.x_type,
         strided(weights.mk, Axis{inputs, 1}, Axis{slots, inputs},
                 Axis{form.heads, own_slots * inputs},
                 Axis{call.batch, per_sample(form.key_floats())}),
         weights.key_bias != nullptr,
         strided(weights.key_bias, Axis{slots, 1}, Axis{form.heads, own_slots}),
         call.mask != nullptr, for_each_sample(call.mask, call.tokens, call.batch),
         chosen != nullptr, view(chosen, call.batch), static_cast<std::int32_t>(steps.first),
         logits_in_chunks(first_pass_->tile.tokens, chunks_),
         for_each_chunk(peaks_, summed, chunks_), for_each_chunk(totals_, summed, chunks_));

  if (!steps.has_column_step) return;
  const auto all_heads = [&](const float* sums) {
    return view(Rows<const float>{sums, chunks_ * columns}, columns, chunks_, call.batch);
  };
  (chunks_ <= 16 ? kernels_->column_logsumexp_of_few_chunks : kernels_->column_logsumexp)(
      &queue, all_heads(peaks_), all_heads(totals_), steps.column_floor,
      for_each_sample(logsumexp_, columns, call.batch));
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
         call.mask != nullptr, for_each_sample(call.mask, call.tokens, call.batch), arrays_.y_type,
         strided(as_floats(arrays_.y), axis(call.tokens, y.token), axis(outputs, y.channel),
                 axis(heads, static_cast<std::ptrdiff_t>(outputs) * y.channel),
                 axis(call.batch, y.sample)));
}

void ExternalAttention::count_tokens(Queue& queue) const {
  if (live_counts_ == nullptr) return;
  kernels_->count_tokens(&queue, for_each_sample(call_->mask, call_->tokens, call_->batch),
                         for_each_sample(live_counts_, 1, call_->batch));
}

void ExternalAttention::run(Queue& queue) const {
  count_tokens(queue);
  weigh(queue, choose_slots(queue), form_->steps);
  read_out(queue);
  if (call_->attention == nullptr) return;
  const size_t columns = form_->all_slots();
  finish(queue, kernels_->copy_out,
         strided(call_->attention, Axis{call_->tokens, columns}, Axis{form_->slots, 1},
                 Axis{form_->heads, form_->slots}, Axis{call_->batch, call_->tokens * columns}));
}

}  // namespace extattn::runtime::gpu
