#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "runtime/dispatch.h"
#include "runtime/view.h"

namespace extattn::runtime {

// The running softmax of one head, for as many queries as a tile is wide.
class QueryBlock {
 public:
  // The memory that one needs.
  static size_t floats(size_t width, size_t depth) { return width * ((2 * depth) + 4); }

  void start(const Target& target, Rows<const float> queries, size_t count, size_t depth,
             float* memory) {
    target_ = &target;
    for (const TileKernels& tile : target.tiles) {
      if (tile.columns >= count) tile_ = &tile;
    }
    count_ = count;
    depth_ = depth;
    queries_ = {memory, width()};
    mix_ = queries_.from(depth);
    before_ = mix_.from(depth);
    after_ = before_.from(2);

    const float to_exponents = std::numbers::log2e_v<float> / std::sqrt(static_cast<float>(depth));
    target.pack(view(queries, depth, count), to_exponents, view(queries_, width(), depth));
    std::fill_n(mix_.data, width() * depth, 0.0F);
    std::fill_n(before_[kPeak], width(), std::numeric_limits<float>::lowest());
    std::fill_n(before_[kTotal], width(), 0.0F);
  }

  // `scratch` holds a score for each of the tile's columns and each key.
  void take(Rows<const float> keys, Rows<const float> values, size_t count, float* scratch) {
    auto scores = view(Rows<float>{scratch, width()}, width(), count);
    auto mix = view(mix_, width(), depth_);
    tile_->attend(view(queries_, width(), depth_), view(keys, depth_, count),
                  view(values, depth_, count), view(before_[kPeak], width()),
                  view(before_[kTotal], width()), mix, scores, scores, view(after_[kPeak], width()),
                  view(after_[kTotal], width()), mix);
    std::swap(before_, after_);
  }

  void finish(Rows<float> attended) const {
    target_->finish_attention(view(before_[kTotal], width()), view(mix_, width(), depth_),
                              view(attended, depth_, count_));
  }

 private:
  static constexpr size_t kPeak = 0;
  static constexpr size_t kTotal = 1;

  [[nodiscard]] size_t width() const { return tile_->columns; }

  const Target* target_ = nullptr;
  const TileKernels* tile_ = nullptr;  // the narrowest that holds the queries
  size_t count_ = 0;
  size_t depth_ = 0;
  Rows<float> queries_;
  Rows<float> mix_;
  // The peaks and totals. The kernel reads one pair of rows and writes the other.
  Rows<float> before_;
  Rows<float> after_;
};

}  // namespace extattn::runtime
