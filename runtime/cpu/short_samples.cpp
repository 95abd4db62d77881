#include "runtime/cpu/short_samples.h"

#include <algorithm>
#include <array>
#include <bit>

namespace extattn::runtime {

ShortSamples::ShortSamples(const ExternalAttention& attention, const Form& form,
                           const extattn_call& call, Arena& arena)
    : attention_(&attention),
      call_(&call),
      sample_lanes_(std::bit_ceil(call.tokens)),
      slots_(form.external.value_or(ExternalForm{}).all_slots()),
      strides_(strides_of_x(form, call)),
      is_in_place_(call.tokens == sample_lanes_ && call.mask == nullptr &&
                   call.channels_first == 0 && strides_ == dense_strides(call, form.channels())),
      rows_(
          std::min(attention.most_chunk_tokens(), saturating_multiply(call.batch, sample_lanes_))),
      scratch_(attention.take_scratch(arena, rows_, 1, {})),
      x_(arena.take(rows_, form.channels())),
      y_(arena.take(rows_, form.out_channels())),
      weights_(arena.take(rows_, slots_)) {}

size_t ShortSamples::copy_in(size_t sample, Rows<float> rows) const {
  size_t count = 0;
  for (size_t token = 0; token < call_->tokens; ++token) {
    if (is_live(*call_, sample, token))
      copy_token(*call_, strides_, sample, token, rows.stride, rows[count++]);
  }
  if (count == 0) std::fill_n(rows.data, rows.stride, 0.0F);
  for (size_t row = std::max<size_t>(count, 1); row < sample_lanes_; ++row)
    std::copy_n(rows[row - std::max<size_t>(count, 1)], rows.stride, rows[row]);
  return count;
}

void ShortSamples::copy_out(size_t sample, Rows<const float> y, const float* attention) const {
  const size_t tokens = call_->tokens;
  const size_t width = y.stride;
  float* const all = call_->y + (sample * tokens * width);
  size_t row = 0;
  for (size_t token = 0; token < tokens; ++token) {
    const bool has_row = is_live(*call_, sample, token);
    const auto give = [&](const float* from, float* to, size_t count) {
      has_row ? std::copy_n(from + (row * count), count, to) : std::fill_n(to, count, 0.0F);
    };
    if (call_->channels_first == 0) {
      give(y.data, all + (token * width), width);
    } else {
      for (size_t i = 0; i < width; ++i) all[(i * tokens) + token] = has_row ? y[row][i] : 0.0F;
    }
    if (attention != nullptr)
      give(attention, call_->attention + (((sample * tokens) + token) * slots_), slots_);
    row += has_row ? 1 : 0;
  }
}

void ShortSamples::run_chunk(Range samples) const {
  const extattn_call& call = *call_;
  Sample chunk{{x_}, {y_}, samples.size() * sample_lanes_};
  if (call.attention != nullptr) chunk.attention = weights_.data;
  if (is_in_place_) {
    const size_t first = samples.begin * call.tokens;
    chunk.x.rows.data = call.x + (first * x_.stride);
    chunk.y.rows.data = call.y + (first * y_.stride);
    if (call.attention != nullptr) chunk.attention = call.attention + (first * slots_);
  }
  LiveLanes live{};
  bool are_uneven = call.mask != nullptr || call.active_slots != nullptr;
  for (size_t index = samples.begin; index < samples.end; ++index) {
    const size_t row = (index - samples.begin) * sample_lanes_;
    Sample sample{.x = chunk.x.from(row),
                  .tokens = is_in_place_ ? call.tokens : copy_in(index, x_.from(row))};
    sample.limit_slots(call, index);
    are_uneven = are_uneven || attention_->asks_the_gate(sample);
    std::fill_n(&live[row], sample.tokens,
                static_cast<std::int32_t>(attention_->choose_slots(sample)));
  }
  attention_->run_short(chunk, {sample_lanes_, call.tokens, are_uneven, live.data()}, scratch_);
  for (size_t index = samples.begin; !is_in_place_ && index < samples.end; ++index) {
    const size_t row = (index - samples.begin) * sample_lanes_;
    copy_out(index, y_.from(row), call.attention != nullptr ? weights_[row] : nullptr);
  }
}

void ShortSamples::run(Range samples) const {
  samples.in_steps(rows_ / sample_lanes_, [&](Range some) { run_chunk(some); });
}

}  // namespace extattn::runtime
