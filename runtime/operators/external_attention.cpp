#include "runtime/operators/external_attention.h"

namespace extattn::runtime {

Status ExternalAttention::init(const Target& target, const extattn_ea_config& config) {
  EXTATTN_TRY(check_width("channels", config.channels));
  EXTATTN_TRY(check_width("slots", config.slots));
  EXTATTN_TRY(check_not_null("mk", config.mk));
  EXTATTN_TRY(check_not_null("mv", config.mv));
  target_ = &target;
  EXTATTN_TRY(keys_.init(target, config.mk, config.slots, config.channels));
  return values_.init(target, config.mv, nullptr, config.channels, config.slots);
}

size_t ExternalAttention::multiply_adds_per_token(size_t /*tokens*/) const {
  return 2 * channels() * keys_.outputs();
}

ExternalAttention::Scratch ExternalAttention::take_scratch(Arena& arena, size_t tokens,
                                                           size_t workers) const {
  const size_t slots = keys_.padded_outputs();
  // Where there are just two chunks, equal ones keep two workers equally busy.
  const size_t chunk = divide_up(tokens, kChunkTokens) == 2
                           ? round_up(divide_up(tokens, 2), keys_.tile().rows)
                           : kChunkTokens;
  return {chunk, arena.take(tokens, slots), arena.take(divide_up(tokens, chunk), slots),
          arena.take_for_each(workers, slots),
          arena.take_for_each(workers, divides_values(tokens) ? values_.weights().size() : 0)};
}

void ExternalAttention::weigh(Rows<const float> x, Range chunk, const Scratch& scratch) const {
  const size_t slots = keys_.padded_outputs();
  auto weights = view(scratch.weights.from(chunk.begin), slots, chunk.size());
  keys_.tile().weigh_tokens(view(x, channels(), chunk.size()), keys_.view_of(keys_.data()), weights,
                            weights,
                            view(scratch.chunk_sums[chunk.begin / scratch.chunk_tokens], slots));
}

void ExternalAttention::read_out(const Destination& to, Range part, size_t tokens, size_t worker,
                                 const Scratch& scratch) const {
  // Each worker adds up the totals for itself, which saves a hand-over.
  const size_t slots = keys_.padded_outputs();
  auto chunk_sums = view(scratch.chunk_sums, slots, divide_up(tokens, scratch.chunk_tokens));
  auto inverse_totals = view(scratch.inverse_totals[worker], slots);
  const Rows<float> weights = scratch.weights.from(part.begin);
  const PackedMatrix& values = values_.weights();
  const float* panels = values.data();
  if (divides_values(tokens)) {
    panels = scratch.divided_values[worker];
    values.tile().divide_values(chunk_sums, values.view_of(values.data()), inverse_totals,
                                values.view_of(panels));
  } else {
    auto own_weights = view(weights, slots, part.size());
    target_->divide_weights(chunk_sums, own_weights, inverse_totals, own_weights);
  }
  values_.run_with(panels, weights, to.from(part.begin), part.size());
}

void ExternalAttention::measure_sample(Arena& arena, size_t tokens, size_t workers) const {
  take_scratch(arena, tokens, workers);
}

void ExternalAttention::run_sample(Rows<const float> x, const Destination& to, size_t tokens,
                                   Arena arena, const Team& team) const {
  const Scratch scratch = take_scratch(arena, tokens, team.size());
  team.share(tokens, scratch.chunk_tokens, [&](size_t, Range part) {
    part.in_steps(scratch.chunk_tokens,
                  [&](Range chunk) { weigh(x.from(chunk.begin), chunk, scratch); });
  });
  team.share(tokens, scratch.chunk_tokens,
             [&](size_t worker, Range part) { read_out(to, part, tokens, worker, scratch); });
}

}  // namespace extattn::runtime
