// The operators that are built on a matrix product, for a whole batch at once. A GPU runs these,
// where a CPU is handed one block at a time. The steps between the products are the same.
//
// In every product here the columns are tokens and the rows are features: slots or channels.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "generators/algorithm/external_attention.h"
#include "generators/algorithm/layers.h"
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
  int step;                // zeros pad each segment to a multiple of this,
  bool is_padded = false;  // unless the operands see to that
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
      const auto run_along = [&](Storage aligned) {
        return operand.storage == aligned ? kGpuVector : 1;
      };
      const auto within = [](const Var& var, const Expr& length, int run) {
        return Index{var, (Halide::min(var / run, (length / run) - 1) * run) + (var % run)};
      };
      const int run = run_along(Storage::aligned_in_depth);
      std::vector<Index> inside;
      if (!extent.is_padded) inside.push_back(within(depth, extent.length, run));
      if (operand.extent.defined())
        inside.push_back(within(axis, operand.extent, run_along(Storage::aligned_across)));
      const Expr given = value_at(define(name + "_given", axes, operand.value), inside);
      return define(name, axes,
                    extent.is_padded
                        ? given
                        : Halide::select(depth / run < extent.length / run, given, 0.0F));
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

// The first pass, with its product, as a GPU keeps its results.
struct WeighChunks : FirstPass {
  Biased scores;  // (token, slot, chunk, head, sample)
  Func kept_logits;
  Func kept_sums{"kept_sums"};  // (slot, chunk, head, sample): the peak and the total

  WeighChunks(const Biased& given, const Plane& plane, const Expr& row_step,
              Exponential exponential)
      : FirstPass(given.sums, plane, row_step, exponential),
        scores(given),
        kept_logits(copy_of("kept_logits", rows.logits)) {
    kept_sums(columns.peak.args()) = {value(columns.peak), value(columns.total)};
  }
};

}  // namespace extattn::algorithm
