#include "runtime/cpu/guarded_linear.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/common/view.h"

namespace extattn::runtime {
namespace {

// Enough to tell how large a column is.
constexpr size_t kMostMeasuredRows = 32;

// How many spreads an int8 token's largest value, times the length of a row of weights, may reach.
// Its results are then off by 2.7% of the spread. Normal tokens reach about 3.
constexpr float kInt8Reach = 12;

// The same for the root mean square of a bf16 token's results, which are then off by about 1.3%.
constexpr float kBf16Reach = 6.4F;

// The same for a paired token's length times the scale of a row of weights, over the root of their
// depth. Normal tokens reach about 2. The error grows with the depth too, so the whole has a limit
// as well.
constexpr float kPairedReach = 3.5F;
constexpr float kMostPairedReach = 100;

// The same for that product in 16-bit integers, whose results are then off by about 1%.
constexpr float kInt16Reach = 0.025F;

// Where more than one token in this many is too large, mending them costs more than doing all
// again.
constexpr size_t kTokensForEachMended = 16;

// A bit for each live token of a vector that is past its limit.
std::uint32_t too_large(const float* sizes, const float* limits, const std::int32_t* live,
                        size_t lanes) {
  const auto is_too_large = [&](size_t lane) {
    return static_cast<std::uint32_t>(!(sizes[lane] <= limits[lane])) &
           static_cast<std::uint32_t>(live[lane] > 0);
  };
  std::uint32_t any = 0;
  for (size_t lane = 0; lane < lanes; ++lane) any |= is_too_large(lane);
  std::uint32_t bits = 0;
  for (size_t lane = 0; any != 0 && lane < lanes; ++lane) bits |= is_too_large(lane) << lane;
  return bits;
}

constexpr float squared(float value) { return value * value; }

}  // namespace

GuardedLinear::GuardedLinear(const Cpu& cpu, size_t outputs, size_t inputs, size_t layers,
                             bool is_guarded, bool may_rotate)
    : target_(cpu.target),
      linear_(cpu, outputs, inputs, layers, {may_rotate && !is_guarded, is_guarded}),
      has_guard_(is_guarded && !linear_.is_plain()),
      has_rows_((linear_.is_plain() || (has_guard_ && outputs < kLeastPairedWidth)) &&
                takes_dot_products(outputs, inputs, cpu.target->lanes)) {}

void GuardedLinear::place(Arena& arena) {
  linear_.place(arena);
  rows_ = arena.take(has_rows_ ? linear_.layers() * linear_.outputs() : 0, linear_.inputs());
  sizes_ = arena.take(has_guard_ ? linear_.layers() : 0, linear_.inputs() + 2);
}

void GuardedLinear::fill(const float* weights, const float* bias) {
  const size_t inputs = linear_.inputs();
  const size_t outputs = linear_.outputs();
  const Rows<const float> all{weights, inputs};
  linear_.fill({all}, bias);
  if (has_rows_) std::copy_n(weights, linear_.layers() * outputs * inputs, rows_.data);
  const size_t rows = std::min(outputs, kMostMeasuredRows);
  const size_t step = std::min(outputs / rows, size_t{INT32_MAX} / inputs);
  for (size_t layer = 0; has_guard_ && layer < linear_.layers(); ++layer) {
    target_->weight_sizes(
        view(Rows<const float>{all[layer * outputs], step * inputs}, inputs, rows),
        view(linear_.layer(layer).term(Term::scale), outputs), view(sizes_[layer], inputs),
        view(sizes_[layer] + inputs, 1), view(sizes_[layer] + inputs + 1, 1));
  }
}

void GuardedLinear::fill_transposed(const float* weights) {
  const size_t inputs = linear_.inputs();
  const size_t outputs = linear_.outputs();
  const Rows<const float> all{weights, outputs};
  linear_.fill({all, true}, nullptr);
  for (size_t layer = 0; has_rows_ && layer < linear_.layers(); ++layer) {
    target_->transpose(view(all.from(layer * inputs), outputs, inputs),
                       view(rows_.from(layer * outputs), inputs, outputs));
  }
}

void GuardedLinear::find_limits(size_t layer, Rows<const float> block, size_t vectors,
                                size_t sample_lanes, float* limits) const {
  const float row_size = sizes_[layer][linear_.inputs()];
  const float scale_size = sizes_[layer][linear_.inputs() + 1];
  float per_size = 1 / squared(kBf16Reach);
  float per_length = 0;
  if (linear_.products().arithmetic == Arithmetic::paired) {
    per_size = scale_size / std::min(squared(kPairedReach) * static_cast<float>(linear_.inputs()),
                                     squared(kMostPairedReach));
  } else if (linear_.products().arithmetic == Arithmetic::paired_int16) {
    per_size = scale_size / squared(kInt16Reach);
  } else if (linear_.products().arithmetic == Arithmetic::int8) {
    // The errors of the token's step and of the weights' steps add in squares.
    per_size = row_size * squared(127 / kInt8Reach);
    per_length = scale_size * squared(127 / kInt8Reach);
  }
  call_kernel(target_->size_limits, linear_.inputs(), vectors, block.data, block.stride,
              sample_lanes, sizes_[layer], per_size, per_length, limits);
  // A measure that overflowed says nothing.
  std::replace(limits, limits + (vectors * target_->lanes), INFINITY, 0.0F);
}

SizeLimit GuardedLinear::find_limit(const Probe& probe, Rows<const float> rows, size_t tokens,
                                    float* scratch) const {
  if (!has_guard_) return {};
  if (!repays_limit(divide_up(tokens, target_->lanes))) return {sizes_[0], 0};
  const Block block = Arena(scratch).take(1, linear_.inputs() * target_->lanes);
  gather(*target_, rows, linear_.inputs(), probe.count, block);
  std::array<float, kTokenGroup> limits{};
  find_limits(0, block, 1, probe.count, limits.data());
  return {sizes_[0], limits[0]};
}

void GuardedLinear::to_block(size_t layer, size_t outputs, ChunkInput& x, size_t channel,
                             Rows<const float> limits, Block y, const Room& room,
                             const Ahead& ahead) const {
  const PowerOfTwo lanes = target_->lanes;
  const size_t vectors = x.vectors();
  Linear one = linear_.layer(layer, outputs);
  const bool has_limits = has_guard_ && limits.data != nullptr;
  if (has_rows_ && !has_limits && !x.array().channels_first) {
    Range{0, x.tokens()}.in_steps(lanes, [&](Range tokens) {
      target_->dot_products(
          view(rows_.from(layer * linear_.outputs()), one.inputs(), outputs),
          view(one.term(Term::bias), outputs),
          view(x.array().rows.from(tokens.begin, channel), one.inputs(), tokens.size()),
          view(Rows<float>{y[tokens.begin / lanes], lanes}, tokens.size(), outputs));
    });
    return;
  }
  if (has_guard_ && !has_limits) one = one.plain();
  const float* const column_sizes = has_limits ? sizes_[layer] : nullptr;
  // Limits for each vector came from the block, so it is there already.
  const Operand operand = one.takes_rows() && !x.array().channels_first && limits.stride == 0
                              ? one.quantise_rows(x.array().rows.from(0, channel), x.tokens(),
                                                  room.operand, column_sizes)
                              : one.quantise(x.block(channel), vectors, room.operand, column_sizes);
  std::array<std::uint32_t, kMostVectors> mended{};
  size_t count = 0;
  for (size_t vector = 0; has_limits && vector < vectors; ++vector) {
    mended[vector] = too_large(operand.term(Term::size) + (vector * lanes), limits[vector],
                               x.live() + (vector * lanes), lanes);
    count += mended[vector] != 0 ? std::popcount(mended[vector]) : 0;
  }
  // Only where all are of one sample may a token's neighbours have a say.
  if (limits.stride == 0 && count * kTokensForEachMended > x.tokens()) {
    one.plain().to_block(Operand::plain(x.block(channel)), vectors, {y.data, lanes, y.stride},
                         ahead);
    return;
  }
  one.to_block(operand, vectors, {y.data, lanes, y.stride}, ahead);
  for (size_t vector = 0; vector < vectors; ++vector) {
    if (mended[vector] == 0) continue;
    one.plain().to_block(Operand::plain(x.block(channel).from(vector)), 1,
                         {room.results, lanes, 0});
    for (std::uint32_t left = mended[vector]; left != 0; left &= left - 1) {
      for (size_t i = std::countr_zero(left); i < outputs * lanes; i += lanes)
        y[vector][i] = room.results[i];
    }
  }
}

}  // namespace extattn::runtime
