#include "runtime/cpu/live_tokens.h"

#include <algorithm>
#include <cstring>

namespace extattn::runtime {
namespace {

bool is_row_stride(std::ptrdiff_t stride) { return stride >= 0 && stride <= INT32_MAX; }

bool has_token_rows(const Strides& strides) {
  return strides.channel == 1 && is_row_stride(strides.token);
}

// Only External Attention reads these.
bool has_channel_rows(const Form& form, const Strides& strides) {
  return !form.self && !has_token_rows(strides) && strides.token == 1 &&
         is_row_stride(strides.channel);
}

bool has_rows(const Form& form, const Strides& strides) {
  return has_token_rows(strides) || has_channel_rows(form, strides);
}

bool keeps_holes(const Form& form, const extattn_call& call) {
  return call.channels_first != 0 || has_channel_rows(form, strides_of_x(form, call));
}

}  // namespace

LiveTokens::Scratch LiveTokens::take_scratch(Arena& arena, const Form& form,
                                             const extattn_call& call) {
  const bool is_masked = call.mask != nullptr;
  const bool may_copy =
      (is_masked && !keeps_holes(form, call)) || !has_rows(form, strides_of_x(form, call));
  return {arena.take<std::uint32_t>(is_masked ? 1 : 0, call.tokens).data,
          arena.take(may_copy ? call.tokens : 0, form.channels()).data};
}

LiveTokens::LiveTokens(const Form& form, const extattn_call& call, size_t index,
                       const Scratch& scratch)
    : form_(&form),
      call_(&call),
      index_(index),
      gathered_(scratch.gathered),
      strides_(strides_of_x(form, call)),
      count_(call.tokens) {
  if (call.mask == nullptr) return;
  count_ = list_live_tokens(call, index, scratch.places);
  if (count_ == 0) return;
  const size_t span = scratch.places[count_ - 1] - scratch.places[0] + 1;
  if (span > count_) places_ = scratch.places;
  if (span > count_ && !keeps_holes(form, call)) return;
  first_ = scratch.places[0];
  if (span > count_) holes_ = {call.mask + (index * call.tokens) + first_, places_, span - count_};
  count_ = span;
}

Sample LiveTokens::gather(const Team& team) const {
  const extattn_call& call = *call_;
  Sample sample{.tokens = count_, .holes = holes_};
  if (!moves_tokens() && has_rows(*form_, strides_)) {
    const bool channels_first = !has_token_rows(strides_);
    sample.x = {{token_of(call, strides_, index_, first_),
                 static_cast<size_t>(channels_first ? strides_.channel : strides_.token)},
                channels_first};
  } else {
    const Rows<float> rows{gathered_, form_->channels()};
    team.parallel_for(count_, 1, [&](size_t, Range part) {
      for (size_t i = part.begin; i < part.end; ++i)
        copy_token(call, strides_, index_, moves_tokens() ? places_[i] : first_ + i, rows.stride,
                   rows[i]);
    });
    sample.x = {rows};
  }

  const size_t width = form_->out_channels();
  const bool channels_first = call.channels_first != 0;
  const Tokens<float> y{
      {call.y + (index_ * call.tokens * width), channels_first ? call.tokens : width},
      channels_first};
  sample.y = y.from(first_);
  sample.limit_slots(call, index_);
  if (call.attention != nullptr && form_->external) {
    sample.attention =
        call.attention + (((index_ * call.tokens) + first_) * form_->external->all_slots());
  }
  return sample;
}

void LiveTokens::scatter(float* results, size_t width, bool has_zeros_in_holes) const {
  const Rows<float> rows{results, width};
  size_t filled_from = call_->tokens;
  if (places_ == nullptr || has_zeros_in_holes) {
    std::fill(rows[first_ + count_], rows[filled_from], 0.0F);
    filled_from = first_;
  } else {
    // From the back, so that nothing is overwritten before it has moved.
    for (size_t live = count_ - holes_.count; live-- > 0;) {
      const size_t token = places_[live];
      if (moves_tokens()) std::memmove(rows[token], rows[live], width * sizeof(float));
      std::fill(rows[token + 1], rows[filled_from], 0.0F);
      filled_from = token;
    }
  }
  std::fill(rows[0], rows[filled_from], 0.0F);
}

void LiveTokens::scatter() const {
  const extattn_call& call = *call_;
  if (count_ - holes_.count == call.tokens) return;
  const size_t width = form_->out_channels();
  const Rows<float> y{call.y + (index_ * call.tokens * width), call.tokens};
  if (call.channels_first != 0) {
    for (size_t channel = 0; channel < width; ++channel) scatter(y[channel], 1, true);
  } else {
    scatter(y.data, width, false);
  }
  if (call.attention != nullptr && form_->external) {
    const size_t slots = form_->external->all_slots();
    scatter(call.attention + (index_ * call.tokens * slots), slots, false);
  }
}

}  // namespace extattn::runtime
