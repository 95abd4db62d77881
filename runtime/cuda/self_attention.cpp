#include "runtime/cuda/self_attention.h"

#include <algorithm>
#include <cmath>

#include "runtime/cuda/linear.h"
#include "runtime/threads/team.h"

namespace extattn::runtime::gpu {
namespace {

// Enough to fill any GPU.
constexpr size_t kLogitFloats = size_t{1} << 26;

// A block's scores are then linear in the tokens. One block holds the tokens of most images.
constexpr size_t kMostQueries = 512;

size_t keys_seen(const SelfForm& form, size_t tokens, size_t queries) {
  return std::min(tokens, queries + (2 * form.window));
}

// The logits of one group of queries.
size_t group_floats(const SelfForm& form, size_t tokens, size_t queries) {
  return saturating_multiply(form.heads * kLogitRowGroup, keys_seen(form, tokens, queries));
}

// Under a window, a longer block would mostly compute scores outside it.
size_t longest_block(const SelfForm& form, size_t tokens) {
  return round_up(std::min({tokens, kMostQueries, 2 * (form.window + kLogitRowGroup)}),
                  kLogitRowGroup);
}

}  // namespace

size_t SelfAttention::scratch_floats(const SelfForm& form, size_t tokens) {
  return std::max(3 * tokens * form.channels,
                  group_floats(form, tokens, longest_block(form, tokens)));
}

SelfAttention::SelfAttention(const SelfForm& form, const extattn_call& call, Arena& arena)
    : form_(&form),
      call_(&call),
      qkv_(arena.take(call.batch * call.tokens, 3 * form.channels)),
      attended_(arena.take(call.batch * call.tokens, form.channels)) {
  const size_t longest = longest_block(form, call.tokens);
  const size_t group = call.batch * group_floats(form, call.tokens, longest);
  const size_t room = std::clamp(kLogitFloats, group, group * (longest / kLogitRowGroup));
  block_ = room / group * kLogitRowGroup;
  logits_ = arena.take(1, room).data;
}

void SelfAttention::attend(Queue& queue, size_t first, size_t count) const {
  const extattn_call& call = *call_;
  const SelfForm& form = *form_;
  const size_t depth = form.head_channels();
  const size_t first_key = first - std::min(first, form.window);
  const size_t keys = std::min(call.tokens, first + count + form.window) - first_key;
  const Axis heads{form.heads, depth};
  const Axis samples{call.batch, call.tokens * qkv_.stride};
  auto logits =
      strided(logits_, Axis{count, 1}, Axis{keys, block_}, Axis{form.heads, keys * block_},
              Axis{call.batch, form.heads * keys * block_});
  const auto tile_for = [&](size_t features, size_t inputs) -> const LayerKernels& {
    return choose_tile(*queue.device, queue.device->kernels().layer_tiles,
                       {count, features, inputs, 1, call.batch * form.heads});
  };

  const std::uint8_t* const key_mask = call.mask != nullptr ? call.mask + first_key : nullptr;
  tile_for(keys, depth)
      .similarity(&queue,
                  strided(qkv_[first], Axis{depth, 1}, Axis{count, qkv_.stride}, heads, samples),
                  strided(qkv_[first_key] + form.channels, Axis{depth, 1}, Axis{keys, qkv_.stride},
                          heads, samples),
                  1 / std::sqrt(static_cast<float>(depth)), key_mask != nullptr,
                  view(Rows<const std::uint8_t>{key_mask, call.tokens}, keys, call.batch),
                  -static_cast<std::int32_t>(first - first_key),
                  static_cast<std::int32_t>(std::min(form.window, call.tokens)), logits);

  const Axis none{1, 0};
  tile_for(depth, keys)
      .read_out_values(&queue, logits, false, strided(logits_, Axis{keys, 1}, none, none), true,
                       kNoFloor, 1, false, view<std::int32_t>(nullptr, call.batch), 0, 0, 0,
                       strided(qkv_[first_key] + (2 * form.channels), Axis{keys, qkv_.stride},
                               Axis{depth, 1}, none, heads, samples),
                       false, for_each_sample<float>(nullptr, depth, 1), false,
                       for_each_sample<std::uint8_t>(nullptr, count, 1), EXTATTN_FLOAT32,
                       strided(attended_[first], Axis{count, attended_.stride}, Axis{depth, 1},
                               heads, Axis{call.batch, call.tokens * attended_.stride}));
}

void SelfAttention::run(Queue& queue, const float* addend, const float* residual) const {
  const extattn_call& call = *call_;
  const extattn_weights& weights = *call.weights;
  const size_t channels = form_->channels;
  const size_t rows = call.batch * call.tokens;
  Linear{weights.qkv, weights.qkv_bias, 3 * channels, channels}.run(queue, {call.x, channels},
                                                                    {qkv_}, rows);
  Range{0, call.tokens}.in_steps(
      block_, [&](Range queries) { attend(queue, queries.begin, queries.size()); });
  Linear{weights.out, weights.out_bias, channels, channels}.run(
      queue, attended_, {{call.y, channels}, residual}, rows, addend);
}

}  // namespace extattn::runtime::gpu
