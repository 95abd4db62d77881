#include "runtime/cpu/hybrid_attention.h"

#include "runtime/common/view.h"

namespace extattn::runtime {

HybridAttention::HybridAttention(const Cpu& cpu, const Form& form)
    : target_(cpu.target),
      channels_(form.channels()),
      over_(form.over),
      grid_width_(form.grid_width),
      external_(cpu, form),
      self_(cpu, form) {}

void HybridAttention::place(Arena& arena) {
  external_.place(arena);
  self_.place(arena);
}

void HybridAttention::fill(const extattn_weights& weights) {
  external_.fill(weights);
  self_.fill(weights);
}

HybridAttention::Scratch HybridAttention::take_scratch(Arena& arena, size_t tokens, size_t workers,
                                                       CallTraits call) const {
  return {external_.take_scratch(arena, tokens, workers, call),
          self_.take_scratch(arena, tokens, workers, call),
          arena.take_for_each(workers, external_.most_chunk_tokens() * channels_)};
}

void HybridAttention::split(const Sample& sample, Range tokens, Rows<float> low,
                            Rows<float> high) const {
  target_->split_frequencies(
      view(sample.x.rows(), channels_, sample.tokens), static_cast<std::int32_t>(tokens.begin),
      static_cast<int>(over_), static_cast<std::int32_t>(grid_width_),
      view(low, channels_, tokens.size()), view(high, channels_, tokens.size()));
}

SizeLimit HybridAttention::set_limits(const ExternalAttention::Passes& passes,
                                      const Scratch& scratch) const {
  const Sample& sample = *passes.sample;
  if (sample.tokens == 0 || (!passes.has_limits && !self_.has_guard())) return {};
  const Rows<float> low{scratch.low[0], channels_};
  const Rows<float> high = scratch.self.attended;
  const Probe probe(sample.tokens, target_->lanes, 1);
  for (size_t i = 0; i < probe.count; ++i)
    split(sample, {probe.token(i), probe.token(i) + 1}, low.from(i), high.from(i));
  external_.set_limits(probe, low, passes);
  return self_.find_limit(probe, high, sample.tokens, scratch.self);
}

// y has room for it, and is not written until the gate has chosen.
Sample HybridAttention::low_passed(const Sample& sample, const Scratch& scratch,
                                   const Team& team) const {
  team.parallel_for(sample.tokens, kTokenGroup, [&](size_t, Range part) {
    split(sample, part, sample.y.rows().from(part.begin), scratch.self.attended.from(part.begin));
  });
  Sample low = sample;
  low.x = sample.y;
  return low;
}

// The high frequencies wait where self-attention will later put its heads' outputs.
void HybridAttention::run(const Sample& sample, const Scratch& scratch, const Team& team) const {
  const size_t slots = external_.choose_slots(
      external_.asks_the_gate(sample) ? low_passed(sample, scratch, team) : sample,
      scratch.external);
  const ExternalAttention::Passes passes = external_.start(sample, slots, scratch.external);
  const SizeLimit limit = set_limits(passes, scratch);
  const size_t step = passes.chunk_tokens;
  const Rows<float> high = scratch.self.attended;
  team.parallel_for(sample.tokens, step, [&](size_t worker, Range part) {
    const Rows<float> low{scratch.low[worker], channels_};
    part.in_steps(step, [&](Range chunk) {
      split(sample, chunk, low, high.from(chunk.begin));
      external_.weigh({{low}, channels_}, chunk, worker, passes);
    });
    self_.project(high.from(part.begin), part, sample.tokens, limit, worker, scratch.self);
  });
  self_.attend(sample.tokens, sample.tokens, scratch.self, team);
  team.parallel_for(sample.tokens, step, [&](size_t worker, Range part) {
    external_.read_out(part, worker, passes);
    self_.read_out({sample.y.rows(), sample.y.rows().data}, sample.tokens, part, worker,
                   scratch.self);
  });
}

}  // namespace extattn::runtime
