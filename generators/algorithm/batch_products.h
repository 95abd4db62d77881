// The operators that are built on a matrix product, for a whole batch at once. A GPU runs these,
// where a CPU is handed one block at a time. The steps between the products are the same.
//
// In every product here the columns are tokens and the rows are features: slots or channels.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "generators/algorithm/layers.h"
#include "generators/algorithm/normalisation.h"
#include "generators/algorithm/pieces.h"

namespace extattn::algorithm {

inline const Var depth{"depth"};      // what a product sums over,
inline const Var segment{"segment"};  // in one or more runs of equal length
inline const Var chunk{"chunk"};
inline const Var head{"head"};
inline const Var sample{"sample"};

// How an operand lies in memory.
enum class Storage : std::uint8_t {
  dense_across,  // along the tokens, or along the features
  dense_in_depth,
  aligned_across,  // dense, in whole aligned vectors of kGpuVector
  aligned_in_depth,
};

// One side of a product.
struct Operand {
  Expr value;
  Expr extent;  // of its tokens or features; undefined where any number may be read
  Storage storage = Storage::dense_in_depth;
};

struct Depth {
  Expr length;
  Expr segments;
  int step;  // zeros pad each segment to a multiple of this
};

struct PaddedProduct : Product {
  Func weights;  // (row, depth, segment, ...)
  Func tokens;   // (column, depth, segment, ...)
  Storage weights_storage;
  Storage tokens_storage;

  PaddedProduct(const Operand& left, const Operand& right, const Depth& extent, const Vars& outer)
      : weights_storage(left.storage), tokens_storage(right.storage) {
    // What lies past an operand's ends is read from its last elements instead.
    const auto padded = [&](const std::string& name, const Var& axis, const Operand& operand) {
      const Vars axes = joined({axis, depth, segment}, outer);
      const int run = operand.storage == Storage::aligned_in_depth ? kGpuVector : 1;
      const Expr runs = extent.length / run;
      std::vector<Index> inside{
          {depth, (Halide::min(depth / run, runs - 1) * run) + (depth % run)}};
      if (operand.extent.defined()) inside.push_back({axis, Halide::min(axis, operand.extent - 1)});
      return define(
          name, axes,
          Halide::select(depth / run < runs,
                         value_at(define(name + "_given", axes, operand.value), inside), 0.0F));
    };
    weights = padded("left_operand", row, left);
    tokens = padded("right_operand", column, right);
    const RDom k(0, (extent.length + extent.step - 1) / extent.step * extent.step, 0,
                 extent.segments, "k");
    const std::vector<Index> at_k{{depth, k.x}, {segment, k.y}};
    static_cast<Product&>(*this) = multiply("product", k, value_at(weights, at_k),
                                            value_at(tokens, at_k), joined({column, row}, outer));
  }
};

// product + bias, or `otherwise` for a token that is masked.
struct Biased {
  PaddedProduct product;
  Func bias;     // for each row
  Func is_live;  // for each column: 0 or 1
  Func sums;

  Biased(const PaddedProduct& product, const Expr& row_bias, const Expr& column_is_live,
         float otherwise)
      : product(product),
        bias(define("row_bias", without(product.total.args(), column), row_bias)),
        is_live(define("is_live", without(product.total.args(), row),
                       Halide::cast<int>(column_is_live))),
        sums(define(
            "sums", product.total.args(),
            Halide::select(value(is_live) != 0, value(product.total) + value(bias), otherwise))) {}
};

// The same, and whatever else is done to each element on its way out.
struct Projection {
  Biased biased;
  Func y;

  template <typename Finish>
  Projection(const Biased& biased, const Finish& finish)
      : biased(biased), y(define("y", biased.sums.args(), finish(value(biased.sums)))) {}
};

// A step that is not chosen has no slots to go through.
inline Plane only_for(const Expr& is_chosen, const Plane& plane) {
  return {{plane.slot.var, Halide::select(is_chosen, plane.slot.extent, 0)}, plane.token};
}

// The first step of a normalisation, as a run-time choice.
struct FirstStep {
  Expr is_unit_rows;
  Expr is_row_levels;
};

// External Attention's first pass: each chunk's logits, and its part of the columns' levels.
// Masked tokens and unused slots score kNoLogit. That lies far below any floor, so from here on
// they need no care.
struct WeighChunks {
  Biased scores;  // (token, slot, chunk, head, sample)
  UnitRows unit_rows;
  RowSoftmax row_softmax;
  Func gain;  // for each token: the first step is score * gain - offset
  Func offset;
  Func logits;
  Shares columns;
  Func kept_logits;
  Func kept_sums{"kept_sums"};  // (slot, chunk, head, sample): the peak and the total

  WeighChunks(const Biased& given, const Plane& plane, const FirstStep& first,
              Exponential exponential)
      : scores(given),
        unit_rows(define("counted", given.sums.args(),
                         Halide::select(value(given.sums) < kNoFloor, 0.0F, value(given.sums))),
                  only_for(first.is_unit_rows, plane)),
        row_softmax(given.sums, only_for(first.is_row_levels, plane), kNoFloor, exponential),
        gain(define("gain", row_softmax.level.args(),
                    Halide::select(first.is_unit_rows, value(unit_rows.inverse_length), 1.0F))),
        offset(define("offset", gain.args(),
                      Halide::select(first.is_row_levels, value(row_softmax.level), 0.0F))),
        logits(
            define("logits", given.sums.args(), (value(given.sums) * value(gain)) - value(offset))),
        columns("column", logits, plane.token, plane.slot.var, kNoLogit, exponential),
        kept_logits(copy_of("kept_logits", logits)) {
    kept_sums(columns.peak.args()) = {value(columns.peak), value(columns.total)};
  }
};

// The last steps, from kept logits to weights times `scale`.
struct FinalWeights {
  RowSoftmax row_softmax;
  Func level;  // for each token
  Func weights;

  // The logits, (token, slot, ...), have their columns' levels taken off already.
  FinalWeights(const Func& logits, const Expr& slots, const Expr& ends_with_rows, const Expr& floor,
               const Expr& scale, Exponential exponential)
      : row_softmax(logits, only_for(ends_with_rows, {{row, slots}, {column}}), floor, exponential),
        level(define(
            "final_level", row_softmax.level.args(),
            Halide::select(ends_with_rows, value(row_softmax.level), 0.0F) - logarithm(scale))),
        weights(define("final_weights", logits.args(), exponential(value(logits) - value(level)))) {
  }
};

}  // namespace extattn::algorithm
