#include "runtime/operators/hybrid_attention.h"

namespace extattn::runtime {

HybridAttention::HybridAttention(const Cpu& cpu, const Form& form)
    : target_(cpu.target),
      channels_(form.channels()),
      over_(form.over),
      grid_width_(form.grid_width),
      external_(cpu, form),
      self_(cpu, form) {}

void HybridAttention::place(Arena& arena, Layouts layouts) {
  external_.place(arena, layouts);
  self_.place(arena, layouts);
}

void HybridAttention::fill(const extattn_weights& weights) {
  external_.fill(weights);
  self_.fill(weights);
}

HybridAttention::Scratch HybridAttention::take_scratch(Arena& arena, size_t tokens, size_t workers,
                                                       Layouts layouts) const {
  return {external_.take_scratch(arena, tokens, workers, layouts),
          self_.take_scratch(arena, tokens, workers, layouts),
          arena.take_for_each(workers, kChunkTokens * channels_),
          arena.take_for_each(workers, kChunkTokens * channels_)};
}

void HybridAttention::split(const Sample& sample, Range tokens, Rows<float> low,
                            Rows<float> high) const {
  target_->split_frequencies(
      view(sample.x.rows, channels_, sample.tokens), static_cast<std::int32_t>(tokens.begin),
      static_cast<int>(over_), static_cast<std::int32_t>(grid_width_),
      view(low, channels_, tokens.size()), view(high, channels_, tokens.size()));
}

void HybridAttention::set_limits(const Sample& sample, const Scratch& scratch) const {
  if (!external_.has_limits() && !self_.has_limit()) return;
  const Rows<float> low{scratch.low[0], channels_};
  const Rows<float> high{scratch.high[0], channels_};
  const Probe probe(sample.tokens);
  for (size_t i = 0; i < probe.count; ++i)
    split(sample, {probe.token(i), probe.token(i) + 1}, low.from(i), high.from(i));
  if (external_.has_limits()) external_.set_limits(probe, low, scratch.external);
  if (self_.has_limit()) self_.set_limit(probe, high, scratch.self);
}

// y has room for it, and is not written until the gate has chosen.
Sample HybridAttention::low_passed(const Sample& sample, const Scratch& scratch,
                                   const Team& team) const {
  team.share(sample.tokens, kChunkTokens, [&](size_t worker, Range part) {
    part.in_steps(kChunkTokens, [&](Range tokens) {
      split(sample, tokens, sample.y.rows.from(tokens.begin), {scratch.high[worker], channels_});
    });
  });
  Sample low = sample;
  low.x = {sample.y.rows};
  return low;
}

void HybridAttention::run(const Sample& sample, const Scratch& scratch, const Team& team) const {
  const ExternalAttention::Passes passes =
      external_.start(external_.asks_the_gate(sample) ? low_passed(sample, scratch, team) : sample,
                      scratch.external);
  set_limits(sample, scratch);
  const size_t step = passes.scores.chunk_tokens();
  team.share(sample.tokens, step, [&](size_t worker, Range part) {
    const Rows<float> low{scratch.low[worker], channels_};
    const Rows<float> high{scratch.high[worker], channels_};
    passes.scores.for_each_chunk(part, worker, [&](const Chunk& chunk) {
      split(sample, chunk.tokens, low, high);
      external_.weigh({low}, chunk, worker, passes);
      self_.project(high, chunk.tokens, sample.tokens, worker, scratch.self);
    });
  });
  self_.attend(sample.tokens, sample.tokens, scratch.self, team);
  team.share(sample.tokens, step, [&](size_t worker, Range part) {
    external_.read_out(sample, part, worker, passes);
    self_.read_out({sample.y.rows, sample.y.rows.data}, sample.tokens, part, worker, scratch.self);
  });
}

}  // namespace extattn::runtime
