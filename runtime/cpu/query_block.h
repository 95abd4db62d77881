#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "runtime/common/view.h"
#include "runtime/cpu/linear.h"

namespace extattn::runtime {

// The running softmax of one head, for as many queries as a tile is wide.
class QueryBlock {
 public:
  // The memory that one needs.
  static size_t floats(size_t width, size_t depth) { return width * ((2 * depth) + 4); }

  void start(const Target& target, const Products& products, Rows<const float> queries, Range range,
             size_t depth, float* memory) {
    target_ = &target;
    products_ = &products;
    for (const AttendKernels& each : products.attend_tiles) {
      if (each.tile.vectors * target.lanes >= range.size()) tile_ = &each;
    }
    range_ = range;
    depth_ = depth;
    queries_ = {memory, width()};
    mix_ = queries_.from(depth);
    before_ = mix_.from(depth);
    after_ = before_.from(2);

    const float scale = 1 / std::sqrt(static_cast<float>(depth));
    auto scaled = view(products.group > 1 ? mix_ : queries_, width(), depth);
    target.turn(view(queries, depth, range.size()), scale, scaled);
    if (products.group > 1) products.to_bfloat_rows(scaled, view(queries_, width(), words()));
    std::fill_n(mix_.data, width() * depth, 0.0F);
    std::fill_n(before_[kPeak], width(), kNoLogit);
    std::fill_n(before_[kTotal], width(), 0.0F);
  }

  [[nodiscard]] Range queries() const { return range_; }

  // `keys` has a row for each key, and `values` for each word of keys. `scratch` holds a score for
  // each of the tile's columns and each key.
  void take(Rows<const Word> keys, Rows<const Word> values, Range range, size_t window,
            float* scratch) {
    const size_t count = range.size();
    const bool is_banded =
        range.end > range_.begin + window + 1 || range_.end > range.begin + window + 1;
    auto scores = view(Rows<float>{scratch, width()}, width(), count);
    auto mix = view(mix_, width(), depth_);
    tile_->attend(
        view_words(queries_.data, {width(), 1}, {words(), width()}),
        view_words(keys.data, {words(), 1}, {count, keys.stride}),
        view_words(values.data, {depth_, 1}, {divide_up(count, products_->group), values.stride}),
        view(before_[kPeak], width()), view(before_[kTotal], width()), mix, is_banded,
        static_cast<std::int32_t>(range.begin - range_.begin), static_cast<std::int32_t>(window),
        scores, scores, view(after_[kPeak], width()), view(after_[kTotal], width()), mix);
    std::swap(before_, after_);
  }

  void finish(Rows<float> attended) const {
    target_->finish_attention(view(before_[kTotal], width()), view(mix_, width(), depth_),
                              view(attended, depth_, range_.size()));
  }

 private:
  static constexpr size_t kPeak = 0;
  static constexpr size_t kTotal = 1;

  // The strides count words.
  [[nodiscard]] View<3> view_words(const void* words, Axis first, Axis second) const {
    const size_t group = products_->group;
    return {static_cast<const Word*>(words),
            {{{group, 1},
              {first.extent, first.stride * group},
              {second.extent, second.stride * group}}}};
  }

  [[nodiscard]] size_t width() const { return tile_->tile.vectors * target_->lanes; }
  [[nodiscard]] size_t words() const { return depth_ / products_->group; }

  const Target* target_ = nullptr;
  const Products* products_ = nullptr;
  const AttendKernels* tile_ = nullptr;  // the narrowest that holds the queries
  Range range_{};
  size_t depth_ = 0;
  Rows<float> queries_;  // in words
  Rows<float> mix_;
  // The peaks and totals. The kernel reads one pair of rows and writes the other.
  Rows<float> before_;
  Rows<float> after_;
};

}  // namespace extattn::runtime
