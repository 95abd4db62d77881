#include "runtime/cpu/self_attention.h"

#include <algorithm>
#include <array>
#include <span>

#include "runtime/cpu/query_block.h"

namespace extattn::runtime {
namespace {

// Every tile's height divides this, so a block of a multiple of it has no partial tile.
constexpr size_t kRowGroup = 24;
static_assert(kKeyBlock % kRowGroup == 0);

// The blocks of queries that use a block of keys while it is in cache.
constexpr size_t kBlocksTogether = 8;

// Scores are too sensitive for int8, so that uses bf16 here. A head must be whole words.
const Products& products_for_heads(const Cpu& cpu, size_t depth) {
  const bool may_narrow = cpu.precision != EXTATTN_F32 && depth % 2 == 0;
  const Products* const narrow = find_products(*cpu.target, Arithmetic::bf16);
  return may_narrow && narrow != nullptr ? *narrow : plain_products(*cpu.target);
}

// The width of the tile that gets through the queries soonest, counting the padding that it
// computes.
size_t choose_block(const Products& products, size_t lanes, size_t queries, size_t depth) {
  const auto cost = [&](const AttendKernels& each) {
    return divide_up(queries, each.tile.vectors * lanes) * divide_up(depth, each.tile.rows) *
           step_cost(each.tile);
  };
  return std::ranges::min_element(products.attend_tiles, {}, cost)->tile.vectors * lanes;
}

Rows<Word> as_words(Rows<float> floats) { return Operand::plain(floats).words; }

}  // namespace

SelfAttention::SelfAttention(const Cpu& cpu, const Form& form)
    : cpu_(cpu),
      form_(form.self.value_or(SelfForm{.heads = 1})),
      products_(&products_for_heads(cpu, form_.head_channels())),
      qkv_(cpu, 3 * form_.channels, form_.channels, 1, !form.adds_residual, true),
      out_(cpu, form_.channels, form_.channels, 1, !form.adds_residual, true) {}

void SelfAttention::place(Arena& arena) {
  qkv_.place(arena);
  out_.place(arena);
}

void SelfAttention::fill(const extattn_weights& weights) {
  qkv_.fill(weights.qkv, weights.qkv_bias);
  out_.fill(weights.out, weights.out_bias);
}

SelfAttention::Scratch SelfAttention::take_scratch(Arena& arena, size_t tokens, size_t workers,
                                                   CallTraits /*call*/) const {
  const size_t widest = products_->attend_tiles.front().tile.vectors * cpu_.target->lanes;
  const size_t channels = form_.channels;
  const size_t padded = round_up(channels, cpu_.target->lanes);
  const size_t group = products_->group;
  const Rows<float> qkv = arena.take(tokens, spread_stride((2 * channels) + padded));
  return {qkv,
          as_words(group > 1 ? arena.take(tokens, spread_stride(padded / group))
                             : qkv.from(0, channels)),
          as_words(group > 1 ? arena.take(divide_up(tokens, group), spread_stride(padded))
                             : qkv.from(0, 2 * channels)),
          arena.take(tokens, channels),
          arena.take_for_each(workers,
                              kBlocksTogether * QueryBlock::floats(widest, form_.head_channels())),
          arena.take_for_each(workers, widest * kKeyBlock),
          arena.take_for_each(workers, Linear::scratch_floats(channels, tokens))};
}

void SelfAttention::project(Rows<const float> x, Range part, size_t queries, SizeLimit limit,
                            size_t worker, const Scratch& scratch) const {
  const size_t channels = form_.channels;
  const size_t group = products_->group;
  const auto run = [&](Range tokens, size_t first_output) {
    if (tokens.size() == 0) return;
    qkv_.linear().run(x.from(tokens.begin - part.begin), {scratch.qkv.from(tokens.begin)},
                      tokens.size(), scratch.for_layers[worker], first_output, limit);
  };
  const size_t asking = std::clamp(queries, part.begin, part.end);
  run({part.begin, asking}, 0);
  run({asking, part.end}, channels);
  if (group == 1) return;
  part.in_steps(kTokenGroup, [&](Range block) {
    const size_t count = block.size();
    products_->to_bfloats(
        view(scratch.qkv.from(block.begin, channels), channels, count),
        view(Rows<Word>{scratch.keys[block.begin], scratch.keys.stride * group}, channels, count));
    products_->to_bfloat_rows(
        view(scratch.qkv.from(block.begin, 2 * channels), channels, count),
        view(scratch.values.from(block.begin / group), channels, divide_up(count, group)));
  });
}

void SelfAttention::attend(size_t tokens, size_t queries, const Scratch& scratch,
                           const Team& team) const {
  const size_t block = choose_block(*products_, cpu_.target->lanes, queries, form_.head_channels());
  const size_t blocks = divide_up(queries, block);
  team.parallel_for(form_.heads * blocks, 1, [&](size_t worker, Range tasks) {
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

// Means of many values can be so nearly equal that a quantised product would lose how they differ.
void SelfAttention::read_out(const Destination& to, size_t queries, Range part, size_t worker,
                             const Scratch& scratch) const {
  float* const spare = scratch.for_layers[worker];
  const Probe probe(queries, cpu_.target->lanes, form_.channels);
  out_.linear().run(scratch.attended.from(part.begin), to.from(part.begin), part.size(), spare, 0,
                    out_.find_limit(probe, probe.rows_of(scratch.attended), queries, spare));
}

void SelfAttention::run_queries(const Sample& sample, size_t queries, const Scratch& scratch,
                                const Team& team) const {
  const Probe probe(sample.tokens, cpu_.target->lanes, sample.x.rows().stride);
  const SizeLimit limit = find_limit(probe, probe.rows_of(sample.x.rows()), sample.tokens, scratch);
  team.parallel_for(sample.tokens, kTokenGroup, [&](size_t worker, Range part) {
    project(sample.x.rows().from(part.begin), part, queries, limit, worker, scratch);
  });
  attend(sample.tokens, queries, scratch, team);
  team.parallel_for(queries, kTokenGroup, [&](size_t worker, Range part) {
    read_out(sample.destination(), queries, part, worker, scratch);
  });
}

}  // namespace extattn::runtime
