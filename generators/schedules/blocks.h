// The schedule of the stages that work on blocks: (column, row, vector), with a vector's lanes as
// its columns. Tokens lie in the lanes, so a step along a token's slots needs no shuffle.
#pragma once

#include <Halide.h>

#include "generators/algorithm/external_attention.h"
#include "generators/algorithm/gradients.h"
#include "generators/algorithm/layers.h"
#include "generators/algorithm/outliers.h"
#include "generators/algorithm/packing.h"
#include "generators/algorithm/quantise.h"
#include "generators/plan/cpu_costs.h"

namespace extattn::schedules {

// Where a stage's floats come from.
enum class Source : unsigned char { block, rows };

class Blocks {
 public:
  explicit Blocks(const Halide::Target& target) : lanes_(target.natural_vector_size<float>()) {}

  void apply(const algorithm::Gather& stages) const;
  void apply(const algorithm::CopyLive& stages, const Halide::Expr& columns) const;
  void apply(const algorithm::Quantise& stages, Source source, int group) const;
  void apply(const algorithm::SizeLimits& stages) const;
  static void apply(const algorithm::Affine& stages, Tile tile, bool has_activations);

  void apply(const algorithm::RowStep& stages) const;
  void apply(const algorithm::FinalWeights& stages) const;
  void apply(const algorithm::UnitExps& stages) const;
  void apply(const algorithm::SoftmaxExps& stages) const;
  void apply(const algorithm::ColumnLogSumExp& stages) const;
  void apply(const algorithm::LastStepGradient& stages, const Halide::Func& column_sum) const;
  void apply(const algorithm::FirstStepGradient& stages) const;

  // Rows of any length, in one of two ways.
  void along_columns(Halide::Func result) const;
  void convert(Halide::Func result, const Halide::Expr& choice) const;

  // Any number of vectors, each from a reduction that goes down the rows one by one.
  static void in_order(Halide::Func result, const algorithm::Reduction& reduction);

  // An output with a value for each element of a block.
  static void for_each_element(Halide::Func result, int rows_at_once = 2);

  // A value for each token, from any reductions down the rows.
  static void for_each_token(Halide::Func values,
                             const std::vector<algorithm::Reduction>& reductions = {});

  // An output with a value for each row, from a reduction over all tokens.
  void for_each_row(const Halide::Func& result, const algorithm::Reduction& reduction) const;
  void for_each_row(Halide::Func result) const;

 private:
  static void apply(const algorithm::RowSoftmax& stages);
  void along_rows(const Halide::Func& found, const algorithm::Reduction& reduction) const;
  void by_squares(Halide::Stage result, Halide::TailStrategy tail) const;
  void transpose(const Halide::Func& result, Halide::Func source, Halide::TailStrategy tail) const;

  int lanes_;
};

}  // namespace extattn::schedules
