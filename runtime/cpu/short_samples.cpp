#include "runtime/cpu/short_samples.h"

#include <algorithm>
#include <bit>

namespace extattn::runtime {

ShortSamples::ShortSamples(const ExternalAttention& attention, const Target& target,
                           const Form& form, const extattn_call& call, Arena& arena)
    : attention_(&attention),
      call_(&call),
      rows_(std::min(attention.most_chunk_tokens(),
                     saturating_multiply(call.batch, std::bit_ceil(call.tokens)))),
      scratch_(attention.take_scratch(arena, rows_, 1, {})),
      x_(TokenArray::x_of(target, form, call)),
      y_(TokenArray::y_of(target, form, call)),
      own_x_(arena.take(rows_, form.channels())),
      own_y_(arena.take(rows_, form.out_channels())),
      own_attention_(arena.take(rows_, form.external.value_or(ExternalForm{}).all_slots())) {}

void ShortSamples::run_chunk(Range samples) const {
  const extattn_call& call = *call_;
  const ShortChunk chunk(call, samples);
  Sample all = chunk.as_sample(chunk.read(x_, own_x_), chunk.place_for(y_, own_y_));
  const size_t slots = own_attention_.stride;
  const TokenArray attention(call.attention, dense_strides({.tokens = call.tokens}, slots), slots);
  if (!attention.is_null()) all.attention = chunk.place_for(attention, own_attention_).data;

  LiveLanes live{};
  bool are_uneven = call.mask != nullptr || call.active_slots != nullptr;
  for (size_t i = 0; i < samples.size(); ++i) {
    const size_t row = i * chunk.sample_lanes();
    Sample sample{.x = all.x.from(row), .tokens = chunk.live_tokens(i)};
    sample.read_options(call, samples.begin + i);
    are_uneven = are_uneven || attention_->asks_the_gate(sample);
    std::fill_n(&live[row], sample.tokens,
                static_cast<std::int32_t>(attention_->choose_slots(sample, scratch_)));
  }
  attention_->run_short(all, {chunk.sample_lanes(), call.tokens, are_uneven, live.data()},
                        scratch_);
  chunk.write(y_, all.y.rows());
  if (!attention.is_null()) chunk.write(attention, {all.attention, slots});
}

void ShortSamples::run(Range samples) const {
  samples.in_steps(rows_ / std::bit_ceil(call_->tokens), [&](Range some) { run_chunk(some); });
}

}  // namespace extattn::runtime
