// Moves tokens between a caller's arrays and blocks.
//
// A block holds a matrix with its tokens in the vector lanes. It is cut into vectors of tokens, and
// each of those is dense: a row of lanes for each channel or slot.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "runtime/common/memory.h"
#include "runtime/cpu/dispatch.h"

namespace extattn::runtime {

// Its stride is from one vector of tokens to the next.
using Block = Rows<float>;

// A row for each token or, channels first, for each channel.
template <typename T>
struct Tokens {
  Rows<T> rows;
  bool channels_first = false;

  [[nodiscard]] Tokens from(size_t token, size_t channel = 0) const {
    return {channels_first ? rows.from(channel, token) : rows.from(token, channel), channels_first};
  }
  // With the tokens for channels, and the channels for tokens.
  [[nodiscard]] Tokens transposed() const { return {rows, !channels_first}; }
  operator Tokens<const T>() const { return {rows, channels_first}; }
};

// A block whose rows need not be dense, as in a channels-first array.
template <typename T>
struct Lanes {
  T* data;
  size_t row_stride;
  size_t vector_stride;
};

// For each lane of a chunk, how many slots its token uses. That is 0 where there is no live token.
using LiveLanes = std::array<std::int32_t, kMostVectors * kTokenGroup>;

inline constexpr LiveLanes kAllLive = [] {
  LiveLanes all{};
  all.fill(1);
  return all;
}();

// The last line fills up the last vector.
inline void gather(const Target& target, Rows<const float> x, size_t width, size_t lines,
                   Block block) {
  call_kernel(target.gather, width, divide_up(lines, target.lanes), x.data, x.stride, lines,
              block.stride, block.data);
}

// It reads on to a whole vector's worth of rows.
inline void scatter(const Target& target, Rows<const float> block, size_t width, size_t lines,
                    Rows<float> y) {
  call_kernel(target.scatter, width, divide_up(lines, target.lanes), block.data, block.stride,
              lines, y.stride, y.data);
}

// Lanes that are not live become zero, and those past `tokens` are not touched.
inline void copy_lanes(const Target& target, Lanes<const float> from, Lanes<float> to, size_t rows,
                       size_t tokens, const std::int32_t* live) {
  const auto copy = [&](size_t first, size_t vectors, size_t columns) {
    if (vectors == 0 || columns == 0) return;
    call_kernel(target.copy_live, rows, vectors, columns, live + (first * target.lanes),
                from.data + (first * from.vector_stride), from.row_stride, from.vector_stride,
                to.row_stride, to.vector_stride, to.data + (first * to.vector_stride));
  };
  copy(0, tokens / target.lanes, target.lanes);
  copy(tokens / target.lanes, 1, tokens % target.lanes);
}

// A chunk of tokens, made into a block a panel of channels at a time, and only when it is asked.
class ChunkInput {
 public:
  ChunkInput(const Target& target, Tokens<const float> x, size_t tokens, size_t channels,
             const std::int32_t* live, Block panel)
      : target_(&target), x_(x), tokens_(tokens), channels_(channels), live_(live), panel_(panel) {}

  [[nodiscard]] Tokens<const float> array() const { return x_; }
  [[nodiscard]] size_t tokens() const { return tokens_; }
  [[nodiscard]] size_t vectors() const { return divide_up(tokens_, target_->lanes); }
  [[nodiscard]] const std::int32_t* live() const { return live_; }

  // From this channel to the end of its panel. Channels must be asked for in order.
  Rows<const float> block(size_t channel) {
    const PowerOfTwo lanes = target_->lanes;
    if (channel >= end_) {
      const size_t width = panel_.stride / lanes;
      first_ = channel / width * width;
      end_ = std::min(first_ + width, channels_);
      const Rows<const float> x = x_.from(0, first_).rows;
      if (x_.channels_first) {
        copy_lanes(*target_, {x.data, x.stride, lanes}, {panel_.data, lanes, panel_.stride},
                   end_ - first_, tokens_, live_);
      } else {
        gather(*target_, x, end_ - first_, tokens_, panel_);
      }
    }
    return panel_.from(0, (channel - first_) * lanes);
  }

 private:
  const Target* target_;
  Tokens<const float> x_;
  size_t tokens_;
  size_t channels_;
  const std::int32_t* live_;
  Block panel_;
  size_t first_ = 0;  // the channels that are in the panel
  size_t end_ = 0;
};

}  // namespace extattn::runtime
