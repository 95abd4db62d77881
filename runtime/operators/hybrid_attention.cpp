#include "runtime/operators/hybrid_attention.h"

#include <algorithm>

namespace extattn::runtime {

struct HybridAttention::Scratch {
  ExternalAttention::Scratch external;
  SelfAttention::Scratch self;
  // A chunk for each worker: both parts are used up while they are in cache.
  Rows<float> low;
  Rows<float> high;
};

Status HybridAttention::init(const Target& target, const extattn_hybrid_config& config) {
  if (config.ea.channels != config.sa.channels) {
    return fail(EXTATTN_INVALID_ARGUMENT, "ea.channels (%zu) must equal sa.channels (%zu)",
                config.ea.channels, config.sa.channels);
  }
  target_ = &target;
  EXTATTN_TRY(external_.init(target, config.ea));
  return self_.init(target, config.sa);
}

size_t HybridAttention::multiply_adds_per_token(size_t tokens) const {
  return external_.multiply_adds_per_token(tokens) + self_.multiply_adds_per_token(tokens);
}

HybridAttention::Scratch HybridAttention::take_scratch(Arena& arena, size_t tokens,
                                                       size_t workers) const {
  return {external_.take_scratch(arena, tokens, workers),
          self_.take_scratch(arena, tokens, workers),
          arena.take_for_each(workers, kChunkTokens * channels()),
          arena.take_for_each(workers, kChunkTokens * channels())};
}

void HybridAttention::measure_sample(Arena& arena, size_t tokens, size_t workers) const {
  take_scratch(arena, tokens, workers);
}

void HybridAttention::split(Rows<const float> x, Range chunk, size_t tokens, Rows<float> low,
                            Rows<float> high) const {
  const size_t before = chunk.begin > 0 ? 1 : 0;
  const Range with_neighbours{chunk.begin - before, std::min(chunk.end + 1, tokens)};
  const Axis rows{with_neighbours.size(), x.stride, -static_cast<int>(before)};
  target_->split_frequencies(View<2>(x[with_neighbours.begin], channels(), {rows}),
                             view(low, channels(), chunk.size()),
                             view(high, channels(), chunk.size()));
}

void HybridAttention::run_sample(Rows<const float> x, const Destination& to, size_t tokens,
                                 Arena arena, const Team& team) const {
  const Scratch scratch = take_scratch(arena, tokens, team.size());
  const size_t chunk_tokens = scratch.external.chunk_tokens;
  team.share(tokens, chunk_tokens, [&](size_t worker, Range part) {
    const Rows<float> low{scratch.low[worker], channels()};
    const Rows<float> high{scratch.high[worker], channels()};
    part.in_steps(chunk_tokens, [&](Range chunk) {
      split(x, chunk, tokens, low, high);
      external_.weigh(low, chunk, scratch.external);
      self_.project(high, chunk, scratch.self);
    });
  });
  self_.attend(tokens, scratch.self, team);
  team.share(tokens, chunk_tokens, [&](size_t worker, Range part) {
    external_.read_out(to, part, tokens, worker, scratch.external);
    self_.read_out({to.y, to.y.data}, part, scratch.self);
  });
}

}  // namespace extattn::runtime
