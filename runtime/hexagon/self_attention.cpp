#include "runtime/hexagon/self_attention.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

#include "runtime/hexagon/logits.h"

namespace extattn::runtime::fixed {

Status SelfAttention::init(const SelfForm& form, const extattn_weights& weights) {
  form_ = form;
  EXTATTN_TRY(qkv_.init("qkv", weights.qkv, weights.qkv_bias, 3 * form.channels, form.channels));
  return out_.init("out", weights.out, weights.out_bias, form.channels, form.channels);
}

size_t SelfAttention::most_keys(size_t tokens) const {
  return std::min(tokens, saturating_add(2 * form_.window, kChunkTokens));
}

SelfAttention::Scratch SelfAttention::take_scratch(Arena& arena, size_t tokens,
                                                   Widths& widths) const {
  widths.keys = most_keys(tokens);
  widths.head_channels = form_.head_channels();
  widths.columns = std::max({widths.columns, form_.channels, widths.keys});
  return {take_matrix(arena, tokens, 3 * form_.channels),
          take_matrix(arena, tokens, form_.channels), take_matrix(arena, 1, form_.channels),
          take_matrix(arena, 1, form_.channels).values};
}

void SelfAttention::attend(size_t head, Range queries, size_t tokens, Operands operands,
                           const Scratch& scratch, WorkerScratch& own) const {
  const size_t depth = form_.head_channels();
  const size_t window = form_.window;
  const Matrix qkv = scratch.qkv.from(0, head * depth);
  const float range = *qkv.ranges;
  Range packed{};
  queries.in_steps(kChunkTokens, [&](Range chunk) {
    const Range keys{std::max(chunk.begin, window) - window, std::min(chunk.end + window, tokens)};
    const size_t rows = chunk.size();
    if (keys.begin != packed.begin || keys.end != packed.end) {
      packed = keys;
      extattn_fixed_transpose(view(qkv.values.from(keys.begin, form_.channels), depth, keys.size()),
                              view(own.turned_keys, keys.size(), depth));
      own.keys.pack(own.turned_keys, keys.size(), depth,
                    range / std::sqrt(static_cast<float>(depth)));
      own.values.pack(qkv.values.from(keys.begin, 2 * form_.channels), depth, keys.size(), range);
    }
    own.multiply(own.keys, operands, qkv.from(chunk.begin), rows, own.chunk);
    to_logits(
        own.chunk, rows, keys.size(),
        {static_cast<std::int32_t>(keys.begin - chunk.begin), static_cast<std::int32_t>(window)});
    read_out(own.chunk.values, rows, {}, own.values, operands, own);
    // A mean of the values fits in their range.
    rescale(own.spare, rows, depth, range, scratch.attended.values.from(chunk.begin, head * depth));
  });
}

// Means of many values are nearly the same for all tokens, and bytes would lose what differs. So
// they hold only a token's difference from the first, whose own output is a wide product.
void SelfAttention::project_out(Sink& y, Operands operands, const Job& job,
                                const Scratch& scratch) const {
  if (job.tokens == 0) return;
  const size_t channels = form_.channels;
  const Matrix& attended = scratch.attended;
  const Matrix& first = scratch.first_output;
  job.units->with_one([&] { out_.run_wide(attended, 1, scratch.scaled, first); });
  job.for_each_chunk([&](Range chunk, const WorkerScratch& own) {
    const size_t rows = chunk.size();
    const auto add_first_row = [&](const Matrix& to_each, const Matrix& of, float sign) {
      std::array<float, kChunkTokens> ranges;
      ranges.fill(sign * *of.ranges);
      add(to_each, {{of.values.data, 0}, ranges.data()}, rows, channels, own.chunk);
    };
    add_first_row(attended.from(chunk.begin), attended, -1);
    own.multiply(out_.without_bias(), operands, own.chunk, rows, own.spare);
    add_first_row(own.spare, first, 1);
    y.put(own.chunk, chunk, {0, channels}, own);
  });
}

void SelfAttention::run(const Source& x, Sink& y, const Job& job, const Scratch& scratch) const {
  const Range channels{0, form_.channels};
  const Operands for_shape = operands_for(std::min(form_.head_channels(), job.tokens));
  // Outliers in any chunk reach every query, through its keys and values.
  std::atomic<Operands> operands = for_shape;
  job.for_each_chunk([&](Range chunk, const WorkerScratch& own) {
    const Matrix qkv = scratch.qkv.from(chunk.begin);
    if (x.project(qkv_, for_shape, chunk, channels, qkv, own) == Operands::wide)
      operands = Operands::wide;
  });
  job.units->with_one([&] {
    std::fill_n(scratch.attended.ranges, job.tokens,
                equalise_ranges(scratch.qkv, job.tokens, 3 * form_.channels));
  });
  // Workers share by queries, since the heads of a token share vectors.
  job.for_each_part([&](Range part, WorkerScratch& own) {
    for (size_t head = 0; head < form_.heads; ++head)
      attend(head, part, job.tokens, operands, scratch, own);
  });
  project_out(y, operands, job, scratch);
}

}  // namespace extattn::runtime::fixed
