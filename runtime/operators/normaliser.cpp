#include "runtime/operators/normaliser.h"

#include <algorithm>

namespace extattn::runtime {
namespace {

constexpr size_t kMostPrefetched = size_t{1} << 16;

}  // namespace

Normaliser::Scratch Normaliser::take_scratch(Arena& arena, const Target& target,
                                             const ExternalForm& form, size_t tokens,
                                             size_t workers) {
  const size_t padded_slots = round_up(form.slots, target.lanes);
  const size_t columns = form.heads * padded_slots;
  const size_t chunks = ScoreStore::most_chunks(tokens);
  return {arena.take(chunks, columns), arena.take(chunks, columns),
          arena.take_for_each(workers, 2 * columns), arena.take_for_each(workers, columns),
          arena.take_for_each(workers, kChunkTokens * spread_stride(padded_slots))};
}

Normaliser::Normaliser(const Target& target, const ExternalForm& form, const Scratch& scratch,
                       size_t tokens, size_t chunks, size_t slots, bool tokens_in_lanes)
    : target_(&target),
      kernels_(tokens_in_lanes ? &target.tokens_in_lanes : &target.tokens_in_rows),
      form_(&form),
      scratch_(scratch),
      tokens_(tokens),
      chunks_(chunks),
      slots_(slots),
      padded_slots_(round_up(slots, target.lanes)),
      tokens_in_lanes_(tokens_in_lanes) {}

Rows<float> Normaliser::scores(const Chunk& chunk, size_t head) const {
  const size_t slot = head * form_->slots;
  return tokens_in_lanes_ ? chunk.scores.from(slot) : chunk.scores.from(0, slot);
}

View<2> Normaliser::view_of(Rows<float> matrix, const Chunk& chunk) const {
  return tokens_in_lanes_ ? view(matrix, chunk.tokens.size(), slots_)
                          : view(matrix, slots_, chunk.tokens.size());
}

View<1> Normaliser::for_head(float* all_heads, size_t head) const {
  return view(all_heads + (head * padded_slots_), slots_);
}

View<2> Normaliser::spare(const Chunk& chunk, size_t worker) const {
  return view_of({scratch_.shares[worker], tokens_in_lanes_ ? kChunkTokens : spread_stride(slots_)},
                 chunk);
}

float* Normaliser::zeros(size_t worker) const {
  return scratch_.levels[worker] + (form_->heads * padded_slots_);
}

void Normaliser::claim(Range chunks) const {
  std::fill(scratch_.totals[chunks.begin], scratch_.totals[chunks.end], 0.0F);
  if (!scales_chunks_alike())
    std::fill(scratch_.peaks[chunks.begin], scratch_.peaks[chunks.end], 0.0F);
}

void Normaliser::weigh(const Chunk& chunk, size_t head, size_t worker) const {
  const Steps& steps = form_->steps;
  if (!steps.has_column_step) return;
  auto matrix = view_of(scores(chunk, head), chunk);
  auto totals = for_head(scratch_.totals[chunk.index], head);
  if (steps.first == Steps::First::unit_rows) {
    kernels_->unit_shares(matrix, matrix, totals);
    return;
  }
  auto unkept = spare(chunk, worker);
  const bool keeps_logits = steps.ends_with_rows && steps.row_eps == 0;
  if (steps.first == Steps::First::row_levels) kernels_->row_log_softmax(matrix, unkept, matrix);
  kernels_->column_shares(matrix, for_head(scratch_.peaks[chunk.index], head),
                          keeps_logits ? unkept : matrix, totals);
}

void Normaliser::find_levels(size_t worker) const {
  const Steps& steps = form_->steps;
  const size_t columns = form_->heads * padded_slots_;
  auto totals = view(scratch_.totals, columns, chunks_);
  auto levels = view(scratch_.levels[worker], columns);
  std::fill_n(scratch_.levels[worker], 2 * columns, 0.0F);
  // The kernels read these a column at a time, and would wait for each line that another core
  // wrote.
  for (size_t i = 0; i < std::min(columns * chunks_, kMostPrefetched);
       i += kCacheLine / sizeof(float)) {
    __builtin_prefetch(scratch_.totals.data + i, 0, 2);
    if (!scales_chunks_alike()) __builtin_prefetch(scratch_.peaks.data + i, 0, 2);
  }
  if (scales_chunks_alike()) {
    target_->unit_levels(totals, levels);
  } else if (steps.has_column_step) {
    target_->column_levels(view(scratch_.peaks, columns, chunks_), totals, steps.column_floor,
                           levels);
  }
}

void Normaliser::finish(const Chunk& chunk, size_t head, size_t worker) const {
  auto matrix = view_of(scores(chunk, head), chunk);
  auto levels = for_head(scratch_.levels[worker], head);
  const Steps& steps = form_->steps;
  const float gain = form_->gain(tokens_);
  if (steps.ends_with_rows && steps.row_eps == 0) {
    kernels_->row_softmax(matrix, levels, steps.row_floor, gain, matrix, matrix);
    return;
  }
  float* const peaks = scales_chunks_alike() ? zeros(worker) : scratch_.peaks[chunk.index];
  auto factors = for_head(scratch_.factors[worker], 0);
  if (steps.ends_with_rows) {
    kernels_->rescale_and_divide(matrix, for_head(peaks, head), levels, steps.row_eps, gain,
                                 factors, matrix);
  } else {
    kernels_->rescale(matrix, for_head(peaks, head), levels, gain, factors, matrix);
  }
}

float Normaliser::mean_weight() const {
  return form_->gain(tokens_) / static_cast<float>(form_->steps.ends_with_rows ? slots_ : tokens_);
}

bool Normaliser::scales_chunks_alike() const {
  return form_->steps.first == Steps::First::unit_rows;
}

void Normaliser::scale_instead(Rows<const float> matrix, Rows<float> scaled, size_t width,
                               size_t worker) const {
  const size_t slots = form_->all_slots();
  target_->tokens_in_lanes.rescale(
      view(matrix, width, slots), view(zeros(worker), slots), view(scratch_.levels[worker], slots),
      form_->gain(tokens_), view(scratch_.factors[worker], slots), view(scaled, width, slots));
}

void Normaliser::copy_out(const Chunk& chunk, size_t head, Rows<float> attention) const {
  const Rows<float> weights = scores(chunk, head);
  const Rows<float> to = attention.from(chunk.tokens.begin, head * form_->slots);
  if (tokens_in_lanes_)
    target_->transpose(view_of(weights, chunk), view(to, slots_, chunk.tokens.size()));
  for (size_t token = 0; token < chunk.tokens.size(); ++token) {
    if (!tokens_in_lanes_) std::copy_n(weights[token], slots_, to[token]);
    std::fill(to[token] + slots_, to[token] + form_->slots, 0.0F);
  }
}

}  // namespace extattn::runtime
