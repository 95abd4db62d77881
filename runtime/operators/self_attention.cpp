#include "runtime/operators/self_attention.h"

#include <algorithm>
#include <array>
#include <span>

#include "runtime/operators/query_block.h"

namespace extattn::runtime {
namespace {

static_assert(kKeyBlock % kRowGroup == 0);

// The blocks of queries that use a block of keys while it is in cache.
constexpr size_t kBlocksTogether = 8;

// Scores are too sensitive for int8, so that uses bf16 here. A head must be whole words.
const Products& products_for_heads(const Cpu& cpu, size_t depth) {
  const bool may_narrow = cpu.precision != EXTATTN_F32 && depth % 2 == 0;
  return choose_products(*cpu.target, may_narrow ? EXTATTN_BF16 : EXTATTN_F32);
}

}  // namespace

SelfAttention::SelfAttention(const Cpu& cpu, const Form& form)
    : cpu_(cpu),
      form_(form.self.value_or(SelfForm{})),
      is_in_a_network_(form.adds_residual),
      products_(&products_for_heads(cpu, form_.head_channels())),
      qkv_(*cpu.target, cpu.precision, 3 * form_.channels, form_.channels),
      guard_(*cpu.target, qkv_, !is_in_a_network_),
      out_(*cpu.target, cpu.precision, form_.channels, form_.channels),
      out_guard_(*cpu.target, out_, !is_in_a_network_) {}

void SelfAttention::place(Arena& arena, Layouts /*layouts*/) {
  qkv_.place(arena, {.meets_outliers = is_in_a_network_});
  guard_.place(arena);
  out_.place(arena, {.meets_outliers = is_in_a_network_});
  out_guard_.place(arena, {true, true});
}

void SelfAttention::fill(const extattn_weights& weights) {
  qkv_.fill(weights.qkv, weights.qkv_bias);
  guard_.fill(qkv_, weights.qkv, weights.qkv_bias);
  out_.fill(weights.out, weights.out_bias);
  out_guard_.fill(out_, weights.out, weights.out_bias);
}

SelfAttention::Scratch SelfAttention::take_scratch(Arena& arena, size_t tokens, size_t workers,
                                                   Layouts /*layouts*/) const {
  const size_t widest = products_->tiles.front().columns;
  const size_t channels = form_.channels;
  const size_t padded = round_up(channels, cpu_.target->lanes);
  const size_t group = products_->group;
  const Rows<float> qkv = arena.take(tokens, spread_stride((2 * channels) + padded));
  return {qkv,
          group > 1 ? arena.take(tokens, spread_stride(padded / group)) : qkv.from(0, channels),
          group > 1 ? arena.take(divide_up(tokens, group), spread_stride(padded))
                    : qkv.from(0, 2 * channels),
          arena.take(tokens, channels),
          arena.take_for_each(workers,
                              kBlocksTogether * QueryBlock::floats(widest, form_.head_channels())),
          arena.take_for_each(workers, widest * kKeyBlock),
          arena.take_for_each(workers, tall_floats(cpu_.precision, channels)),
          arena.take(1, 1).data};
}

void SelfAttention::make_qkv(Rows<const float> x, Rows<float> qkv, size_t tokens, float* spare,
                             const Scratch& scratch) const {
  if (!has_limit()) {
    qkv_.run_tall(x, {qkv}, tokens, spare);
    return;
  }
  Range{0, tokens}.in_steps(qkv_.rows_at_once(tokens), [&](Range block) {
    if (*scratch.limit > 0) {
      qkv_.run_tall(x.from(block.begin), {qkv.from(block.begin)}, block.size(), spare);
      guard_.measure(qkv_, {qkv.from(block.begin)}, block.size(), spare);
    }
    guard_.mend(0, *scratch.limit, spare, x.from(block.begin), qkv.from(block.begin), block.size());
  });
}

void SelfAttention::project(Rows<const float> x, Range part, size_t queries, size_t worker,
                            const Scratch& scratch) const {
  const size_t channels = form_.channels;
  const size_t group = products_->group;
  float* const spare = scratch.narrowing[worker];
  const size_t asking = std::clamp(queries, part.begin, part.end) - part.begin;
  if (asking > 0) make_qkv(x, scratch.qkv.from(part.begin), asking, spare, scratch);
  if (asking < part.size()) {
    qkv_.run_tall(x.from(asking), {scratch.qkv.from(part.begin + asking)}, part.size() - asking,
                  spare, channels);
  }
  if (group == 1) return;
  part.in_steps(qkv_.block_rows(), [&](Range block) {
    const size_t count = block.size();
    // Floats have no use for the steps and offsets.
    products_->narrow_inputs(
        view(scratch.qkv.from(block.begin, channels), channels, count), 0, view(spare, count),
        view(spare, count),
        view(Rows<Word>{scratch.keys[block.begin], scratch.keys.stride * group}, channels, count));
    products_->narrow_inputs_in_lanes(
        view(scratch.qkv.from(block.begin, 2 * channels), channels, count), 0,
        view(spare, channels), view(spare, channels),
        view(scratch.values.from(block.begin / group), channels, divide_up(count, group)));
  });
}

void SelfAttention::attend(size_t tokens, size_t queries, const Scratch& scratch,
                           const Team& team) const {
  const size_t block = choose_tile(*products_, queries, form_.head_channels()).columns;
  const size_t blocks = divide_up(queries, block);
  team.share(form_.heads * blocks, 1, [&](size_t worker, Range tasks) {
    while (tasks.size() > 0) {
      const size_t first = tasks.begin % blocks;
      const size_t count = std::min({kBlocksTogether, blocks - first, tasks.size()});
      const Range some{first * block, std::min((first + count) * block, queries)};
      attend_head(tasks.begin / blocks, some, block, tokens, worker, scratch);
      tasks.begin += count;
    }
  });
}

void SelfAttention::attend_head(size_t head, Range queries, size_t block, size_t tokens,
                                size_t worker, const Scratch& scratch) const {
  const size_t depth = form_.head_channels();
  const size_t channel = head * depth;
  const size_t group = products_->group;
  // It starts on a word.
  const auto within_window = [&](Range some_queries, Range keys) {
    const size_t first = std::max(keys.begin + form_.window, some_queries.begin) - form_.window;
    return Range{first / group * group, std::min(keys.end, some_queries.end + form_.window)};
  };

  std::array<QueryBlock, kBlocksTogether> blocks;
  size_t count = 0;
  queries.in_steps(block, [&](Range rows) {
    blocks[count].start(*cpu_.target, *products_, scratch.qkv.from(rows.begin, channel), rows,
                        depth,
                        scratch.query_blocks[worker] + (count * QueryBlock::floats(block, depth)));
    ++count;
  });
  const std::span started(blocks.data(), count);

  // Near-equal blocks of keys, so that none is too short to repay its pass over the state.
  const size_t step = round_up(divide_up(tokens, divide_up(tokens, kKeyBlock)), kRowGroup);
  const Range seen = within_window(queries, {0, tokens});
  Range{seen.begin / step * step, seen.end}.in_steps(step, [&](Range block_of_keys) {
    for (QueryBlock& each : started) {
      const Range keys = within_window(each.queries(), block_of_keys);
      if (keys.begin >= keys.end) continue;
      each.take(scratch.keys.from(keys.begin, channel / group),
                scratch.values.from(keys.begin / group, channel), keys, form_.window,
                scratch.scores[worker]);
    }
  });
  for (const QueryBlock& each : started)
    each.finish(scratch.attended.from(each.queries().begin, channel));
}

// Means of many values can be so nearly equal that narrow numbers would lose how they differ.
void SelfAttention::read_out(const Destination& to, size_t queries, Range part, size_t worker,
                             const Scratch& scratch) const {
  const Probe probe(queries);
  const bool needs_f32 =
      out_guard_.is_on() && out_guard_.limit(probe, probe.rows_of({scratch.attended}), 0) == 0;
  (needs_f32 ? out_guard_.wide() : out_)
      .run_tall(scratch.attended.from(part.begin), to.from(part.begin), part.size(),
                scratch.narrowing[worker]);
}

void SelfAttention::run_queries(const Sample& sample, size_t queries, const Scratch& scratch,
                                const Team& team) const {
  if (has_limit()) {
    const Probe probe(sample.tokens);
    set_limit(probe, probe.rows_of(sample.x), scratch);
  }
  const size_t grain = out_.tile().rows;
  team.share(sample.tokens, grain, [&](size_t worker, Range part) {
    project(sample.x.rows.from(part.begin), part, queries, worker, scratch);
  });
  attend(sample.tokens, queries, scratch, team);
  team.share(queries, grain, [&](size_t worker, Range part) {
    read_out(sample.destination(), queries, part, worker, scratch);
  });
}

}  // namespace extattn::runtime
