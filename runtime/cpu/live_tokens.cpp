#include "runtime/cpu/live_tokens.h"

namespace extattn::runtime {
namespace {

// External Attention takes any array, a chunk at a time. Self-attention needs all of a sample.
bool can_use(const Form& form, const TokenArray& array) {
  return !form.self || (array.is_rows_of_floats() && array.has_token_rows());
}

bool keeps_holes(const Form& form, const extattn_call& call, const TokenArray& x) {
  return call.channels_first != 0 || (!form.self && x.has_channel_rows());
}

}  // namespace

LiveSpan::LiveSpan(const extattn_call& call, size_t sample, std::uint32_t* places)
    : count(call.tokens) {
  if (call.mask == nullptr) return;
  const size_t live = count = list_live_tokens(call, sample, places);
  if (live == 0) return;
  first = places[0];
  count = places[live - 1] - first + 1;
  if (count > live) holes = {call.mask + (sample * call.tokens) + first, places, count - live};
}

LiveTokens::Scratch LiveTokens::take_scratch(Arena& arena, const Form& form,
                                             const extattn_call& call, const TokenArray& x,
                                             const TokenArray& y) {
  const bool is_masked = call.mask != nullptr;
  const bool may_copy = (is_masked && !keeps_holes(form, call, x)) || !can_use(form, x);
  return {arena.take<std::uint32_t>(is_masked ? 1 : 0, call.tokens).data,
          arena.take(may_copy ? call.tokens : 0, form.channels()).data,
          arena.take(can_use(form, y) ? 0 : call.tokens, form.out_channels()).data};
}

LiveTokens::LiveTokens(const Form& form, const extattn_call& call, size_t index,
                       const TokenArray& x, const TokenArray& y, const Scratch& scratch)
    : form_(&form),
      call_(&call),
      index_(index),
      x_(x.of_sample(index)),
      y_(y.of_sample(index)),
      scratch_(scratch),
      span_(call, index, scratch.places),
      moves_tokens_(span_.holes.count > 0 && !keeps_holes(form, call, x)) {}

TokenArray LiveTokens::attention() const {
  const size_t slots = form_->external ? form_->external->all_slots() : 0;
  return {{{call_->attention + (index_ * call_->tokens * slots), slots}}, slots};
}

Sample LiveTokens::gather(const Team& team) const {
  Sample sample{x_.from(span_.first), y_.from(span_.first), count()};
  sample.read_options(*call_, index_);
  if (moves_tokens_) {
    sample.moved_from = span_.holes.places;
  } else {
    sample.first_place += span_.first;
    sample.holes = span_.holes;
  }
  if (moves_tokens_ || !can_use(*form_, x_)) {
    const Rows<float> rows{scratch_.x, x_.channels()};
    team.parallel_for(count(), 1, [&](size_t, Range part) {
      part.in_steps(moves_tokens_ ? 1 : part.size(), [&](Range some) {
        x_.from(moves_tokens_ ? sample.moved_from[some.begin] : span_.first + some.begin)
            .read(some.size(), {rows.from(some.begin)});
      });
    });
    sample.x = {{rows}, rows.stride};
  }
  if (!can_use(*form_, y_)) sample.y = {{{scratch_.y, y_.channels()}}, y_.channels()};
  if (call_->attention != nullptr) sample.attention = attention().rows()[span_.first];
  if (call_->column_logsumexp != nullptr && form_->external)
    sample.column_logsumexp = call_->column_logsumexp + (index_ * form_->external->all_slots());
  return sample;
}

void LiveTokens::spread(const TokenArray& results, bool has_zeros_in_holes) const {
  const size_t end = span_.first + span_.count;
  results.zero({end, call_->tokens});
  if (span_.holes.count > 0 && !has_zeros_in_holes) {
    // From the back, so that nothing is overwritten before it has moved.
    size_t filled_from = end;
    for (size_t live = span_.count - span_.holes.count; live-- > 0;) {
      const size_t token = span_.holes.places[live];
      if (moves_tokens_) results.move_token(span_.first + live, token);
      results.zero({token + 1, filled_from});
      filled_from = token;
    }
  }
  results.zero({0, span_.first});
}

void LiveTokens::scatter() const {
  if (!can_use(*form_, y_)) y_.from(span_.first).write(count(), {{scratch_.y, y_.channels()}});
  if (span_.count - span_.holes.count == call_->tokens) return;
  spread(y_, y_.has_channel_rows());
  if (call_->attention != nullptr) spread(attention(), false);
}

}  // namespace extattn::runtime
