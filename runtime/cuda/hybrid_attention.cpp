#include "runtime/cuda/hybrid_attention.h"

#include <gpu_kernels.h>

#include "runtime/cuda/external_attention.h"
#include "runtime/cuda/self_attention.h"
#include "runtime/cuda/views.h"

namespace extattn::runtime::gpu {
namespace {

// Neighbours and windows count live tokens only, so those are brought to each sample's front. The
// same moves make arrays dense and f32.
class LiveTokens {
 public:
  LiveTokens(const extattn_call& call, size_t channels, Arena& arena)
      : call_(&call), channels_(channels), arrays_(typed_arrays(call)), dense_(call) {
    const size_t rows = call.batch * call.tokens;
    const bool is_masked = call.mask != nullptr;
    dense_.x_strides = nullptr;
    dense_.typed = nullptr;
    dense_.x = static_cast<const float*>(arrays_.x);
    dense_.y = static_cast<float*>(arrays_.y);
    if (is_masked || arrays_.x_type != EXTATTN_FLOAT32 ||
        x_strides() != dense_strides(call, channels))
      dense_.x = gathered_ = arena.take(rows, channels).data;
    if (is_masked || arrays_.y_type != EXTATTN_FLOAT32) dense_.y = arena.take(rows, channels).data;
    if (!is_masked) return;
    dense_.mask = is_filled_ = arena.take<std::uint8_t>(1, rows).data;
    indices_ = arena.take<std::int32_t>(4, rows);
  }

  [[nodiscard]] const extattn_call& dense_call() const { return dense_; }

  void gather(Queue& queue) const {
    const extattn_call& call = *call_;
    if (call.mask != nullptr) {
      const size_t groups = divide_up(call.tokens, kRankGroup);
      queue.device->kernels().rank_tokens(
          &queue, for_each_sample(call.mask, call.tokens, call.batch),
          for_each_sample(indices_[kCounts], groups, call.batch),
          for_each_sample(indices_[kBefore], groups, call.batch),
          for_each_sample(indices_[kRank], call.tokens, call.batch),
          for_each_sample(indices_[kSource], call.tokens, call.batch),
          for_each_sample(is_filled_, call.tokens, call.batch));
    }
    if (gathered_ != nullptr)
      move(queue, {arrays_.x, arrays_.x_type, gathered_}, x_strides(), kSource);
  }

  void scatter(Queue& queue) const {
    if (dense_.y == arrays_.y) return;
    move(queue, {dense_.y, EXTATTN_FLOAT32, arrays_.y, arrays_.y_type},
         dense_strides(dense_, channels_), kRank);
  }

 private:
  enum Indices : std::uint8_t { kCounts, kBefore, kRank, kSource };

  [[nodiscard]] Strides x_strides() const {
    return strides_of(*call_, channels_, call_->x_strides);
  }

  void move(Queue& queue, const extattn_typed& arrays, const Strides& strides, Indices by) const {
    const size_t tokens = call_->tokens;
    const std::int32_t* const index = call_->mask != nullptr ? indices_[by] : nullptr;
    queue.device->kernels().gather(
        &queue,
        strided(as_floats(arrays.x), axis(channels_, strides.channel), axis(tokens, strides.token),
                axis(call_->batch, strides.sample)),
        arrays.x_type, index != nullptr, for_each_sample(index, tokens, call_->batch),
        arrays.y_type,
        view(Rows<const float>{as_floats(arrays.y), tokens * channels_}, channels_, tokens,
             call_->batch));
  }

  const extattn_call* call_;
  size_t channels_;
  extattn_typed arrays_;
  extattn_call dense_;
  float* gathered_ = nullptr;
  std::uint8_t* is_filled_ = nullptr;
  Rows<std::int32_t> indices_;
};

void split(Queue& queue, const Form& form, const extattn_call& call, const float* low,
           const float* high) {
  const size_t channels = form.channels();
  const auto all = [&](const float* tokens) {
    return view(Rows<const float>{tokens, call.tokens * channels}, channels, call.tokens,
                call.batch);
  };
  queue.device->kernels().split_frequencies(&queue, all(call.x), static_cast<int>(form.over),
                                            static_cast<std::int32_t>(form.grid_width), all(low),
                                            all(high));
}

}  // namespace

void run_hybrid(const Device& device, const Form& form, const extattn_call& call,
                const float* residual, Arena& arena, Queue* queue) {
  if (!form.self) return;
  if (call.high_pass != nullptr) {
    if (queue != nullptr) split(*queue, form, call, call.y, call.high_pass);
    return;
  }
  const size_t channels = form.channels();
  const size_t rows = call.batch * call.tokens;
  const LiveTokens live(call, channels, arena);
  if (queue != nullptr) live.gather(*queue);

  extattn_call self_call = live.dense_call();
  const float* external_y = nullptr;
  if (form.external) {
    float* const low = arena.take(rows, channels).data;
    const float* const high = arena.take(rows, channels).data;
    // The first pass has finished with `low` before the second writes over it.
    extattn_call external_call = self_call;
    external_call.x = external_y = external_call.y = low;
    const ExternalAttention external(device, *form.external, external_call, 0, arena);
    if (queue != nullptr) {
      split(*queue, form, self_call, low, high);
      external.run(*queue);
    }
    self_call.x = high;
  }

  const SelfAttention self(*form.self, self_call, arena);
  if (queue == nullptr) return;
  self.run(*queue, external_y, residual);
  live.scatter(*queue);
}

}  // namespace extattn::runtime::gpu
