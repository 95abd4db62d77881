#include "runtime/operators/self_attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

namespace extattn::runtime {
namespace {

// With the widest tile, this many keys' scores fill half of a 48 KiB L1 cache.
constexpr size_t kKeyBlock = 4 * kRowGroup;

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
  return qkv_.weights().size() + out_.weights().size() + (2 * tokens * channels());
}

SelfAttention::Scratch SelfAttention::take_scratch(Arena& arena, size_t tokens,
                                                   size_t workers) const {
  const size_t widest = target_->tiles.front().columns;
  return {arena.take(tokens, spread_stride(3 * channels())),
          arena.take(tokens, channels()),
          arena.take_for_each(workers, widest * head_channels()),
          arena.take_for_each(workers, widest * kKeyBlock),
          arena.take_for_each(workers, widest * head_channels()),
          arena.take_for_each(workers, widest * 4)};
}

void SelfAttention::project(Rows<const float> x, Range part, const Scratch& scratch) const {
  qkv_.run(x, {scratch.qkv.from(part.begin)}, part.size());
}

void SelfAttention::attend(size_t tokens, const Scratch& scratch, const Team& team) const {
  const size_t block = choose_tile(*target_, tokens, head_channels()).columns;
  const size_t blocks = divide_up(tokens, block);
  team.share(heads_ * blocks, 1, [&](size_t worker, Range part) {
    for (size_t task = part.begin; task < part.end; ++task) {
      const size_t first = task % blocks * block;
      attend_block(task / blocks, {first, std::min(first + block, tokens)}, tokens, worker, scratch);
    }
  });
}

void SelfAttention::attend_block(size_t head, Range queries, size_t tokens, size_t worker,
                                 const Scratch& scratch) const {
  // The narrowest tile that holds the block. Only the last block can be short.
  const TileKernels& tile = *std::find_if(
      target_->tiles.rbegin(), target_->tiles.rend(),
      [&](const TileKernels& candidate) { return candidate.columns >= queries.size(); });
  const size_t width = tile.columns;
  const size_t depth = head_channels();
  const auto part_of_qkv = [&](size_t part, Range rows) {
    return view(scratch.qkv.from(rows.begin, (part * channels()) + (head * depth)), depth,
                rows.size());
  };

  auto packed_queries = view(Rows<float>{scratch.queries[worker], width}, width, depth);
  const float to_exponents = std::numbers::log2e_v<float> / std::sqrt(static_cast<float>(depth));
  target_->pack(part_of_qkv(0, queries), to_exponents, packed_queries);

  // Rows 0 and 1 hold the peaks and totals. The kernel reads one pair and writes the other.
  Rows<float> before{scratch.statistics[worker], width};
  Rows<float> after = before.from(2);
  std::fill_n(before[0], width, std::numeric_limits<float>::lowest());
  std::fill_n(before[1], width, 0.0F);
  std::fill_n(scratch.mix[worker], width * depth, 0.0F);
  auto mix = view(Rows<float>{scratch.mix[worker], width}, width, depth);

  // Equal blocks, so that none is too short to repay its pass over `mix`.
  const size_t step = round_up(divide_up(tokens, divide_up(tokens, kKeyBlock)), tile.rows);
  Range{0, tokens}.in_steps(step, [&](Range keys) {
    auto scores = view(Rows<float>{scratch.scores[worker], width}, width, keys.size());
    tile.attend(packed_queries, part_of_qkv(1, keys), part_of_qkv(2, keys), view(before[0], width),
                view(before[1], width), mix, scores, scores, view(after[0], width),
                view(after[1], width), mix);
    std::swap(before, after);
  });
  target_->finish_attention(
      view(before[1], width), mix,
      view(scratch.attended.from(queries.begin, head * depth), depth, queries.size()));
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
  team.share(tokens, grain, [&](size_t, Range part) { project(x.from(part.begin), part, scratch); });
  attend(tokens, scratch, team);
  team.share(tokens, grain, [&](size_t, Range part) { read_out(to, part, scratch); });
}

}  // namespace extattn::runtime
