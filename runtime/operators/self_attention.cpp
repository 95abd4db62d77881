#include "runtime/operators/self_attention.h"

#include <algorithm>
#include <array>
#include <span>

#include "runtime/operators/query_block.h"

namespace extattn::runtime {
namespace {

// With the widest tile, this many keys' scores fill half of a 48 KiB L1 cache.
constexpr size_t kKeyBlock = 4 * kRowGroup;

// The blocks of queries that use a block of keys while it is in cache.
constexpr size_t kBlocksTogether = 8;

// Rows an odd number of cache lines apart use all the cache's sets when read down a column.
size_t spread_stride(size_t width) {
  constexpr size_t line = kCacheLine / sizeof(float);
  return (divide_up(width, line) | 1U) * line;
}

}  // namespace

Status SelfAttention::init(const Target& target, const extattn_sa_config& config) {
  EXTATTN_TRY(check_width("channels", config.channels));
  EXTATTN_TRY(check_width("heads", config.heads));
  if (config.channels % config.heads != 0) {
    return fail(EXTATTN_INVALID_ARGUMENT, "heads (%zu) must divide channels (%zu)", config.heads,
                config.channels);
  }
  EXTATTN_TRY(check_not_null("qkv", config.qkv));
  EXTATTN_TRY(check_not_null("out", config.out));
  target_ = &target;
  heads_ = config.heads;
  EXTATTN_TRY(qkv_.init(target, config.qkv, config.qkv_bias, 3 * config.channels, config.channels));
  return out_.init(target, config.out, config.out_bias, config.channels, config.channels);
}

size_t SelfAttention::multiply_adds_per_token(size_t tokens) const {
  return channels() * ((4 * channels()) + (2 * tokens));
}

SelfAttention::Scratch SelfAttention::take_scratch(Arena& arena, size_t tokens,
                                                   size_t workers) const {
  const size_t widest = target_->tiles.front().columns;
  return {
      arena.take(tokens, spread_stride(3 * channels())), arena.take(tokens, channels()),
      arena.take_for_each(workers, kBlocksTogether * QueryBlock::floats(widest, head_channels())),
      arena.take_for_each(workers, widest * kKeyBlock)};
}

void SelfAttention::project(Rows<const float> x, Range part, const Scratch& scratch) const {
  qkv_.run(x, {scratch.qkv.from(part.begin)}, part.size());
}

void SelfAttention::attend(size_t tokens, const Scratch& scratch, const Team& team) const {
  const size_t block = choose_tile(*target_, tokens, head_channels()).columns;
  const size_t blocks = divide_up(tokens, block);
  team.share(heads_ * blocks, 1, [&](size_t worker, Range tasks) {
    while (tasks.size() > 0) {
      const size_t first = tasks.begin % blocks;
      const size_t count = std::min({kBlocksTogether, blocks - first, tasks.size()});
      const Range queries{first * block, std::min((first + count) * block, tokens)};
      attend_head(tasks.begin / blocks, queries, block, tokens, worker, scratch);
      tasks.begin += count;
    }
  });
}

void SelfAttention::attend_head(size_t head, Range queries, size_t block, size_t tokens,
                                size_t worker, const Scratch& scratch) const {
  const size_t depth = head_channels();
  const auto part_of_qkv = [&](size_t part, Range rows) {
    return scratch.qkv.from(rows.begin, (part * channels()) + (head * depth));
  };

  std::array<QueryBlock, kBlocksTogether> blocks;
  size_t count = 0;
  queries.in_steps(block, [&](Range rows) {
    blocks[count].start(*target_, part_of_qkv(0, rows), rows.size(), depth,
                        scratch.query_blocks[worker] + (count * QueryBlock::floats(block, depth)));
    ++count;
  });
  const std::span started(blocks.data(), count);

  // Near-equal blocks of keys, so that none is too short to repay its pass over the state.
  const size_t step = round_up(divide_up(tokens, divide_up(tokens, kKeyBlock)), kRowGroup);
  Range{0, tokens}.in_steps(step, [&](Range keys) {
    for (QueryBlock& each : started) {
      each.take(part_of_qkv(1, keys), part_of_qkv(2, keys), keys.size(), scratch.scores[worker]);
    }
  });
  for (size_t i = 0; i < count; ++i) {
    blocks[i].finish(scratch.attended.from(queries.begin + (i * block), head * depth));
  }
}

void SelfAttention::read_out(const Destination& to, Range part, const Scratch& scratch) const {
  out_.run(scratch.attended.from(part.begin), to.from(part.begin), part.size());
}

void SelfAttention::measure_sample(Arena& arena, size_t tokens, size_t workers) const {
  take_scratch(arena, tokens, workers);
}

void SelfAttention::run_sample(Rows<const float> x, const Destination& to, size_t tokens,
                               Arena arena, const Team& team) const {
  const Scratch scratch = take_scratch(arena, tokens, team.size());
  const size_t grain = out_.weights().tile().rows;
  team.share(tokens, grain,
             [&](size_t, Range part) { project(x.from(part.begin), part, scratch); });
  attend(tokens, scratch, team);
  team.share(tokens, grain, [&](size_t, Range part) { read_out(to, part, scratch); });
}

}  // namespace extattn::runtime
