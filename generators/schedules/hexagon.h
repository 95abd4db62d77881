// The schedule for Hexagon's HVX, which has integer vectors only. A matrix has its columns in the
// lanes, and whatever is one value for a row has the rows there.
//
// It serves on any CPU, which is how the fixed-point steps are tested on x86.
#pragma once

#include <Halide.h>

#include "generators/algorithm/fixed_products.h"
#include "generators/algorithm/hybrid.h"
#include "generators/algorithm/normalisation.h"
#include "generators/algorithm/packing.h"

namespace extattn::schedules {

class Hexagon {
 public:
  struct Parameters {
    bool uses_vectors;  // without them it is the baseline that the packets are compared with
    int tile_rows;
    int words_together;  // of a token, in one step of a product
  };

  explicit Hexagon(const Parameters& parameters) : parameters_(parameters) {}

  // What every kernel gets.
  static void finish(Halide::Pipeline pipeline);

  // A matrix whose elements depend on no other stage.
  void sweep(Halide::Func matrix) const;

  void apply(const algorithm::fixed::RowWise& stages) const;
  void apply(const algorithm::fixed::Linear& stages) const;
  void apply(const algorithm::fixed::WideLinear& stages) const;
  void apply(const algorithm::fixed::QuantiseWeights& stages) const;
  void apply(const algorithm::RowSoftmax& stages, const Halide::Func& result) const;
  void apply(const algorithm::ExpSum& down_columns, const Halide::Func& logsumexp) const;
  void apply(const algorithm::SplitFrequencies& stages) const;
  void apply(const algorithm::fixed::Copy& stages) const;
  void apply(const algorithm::Transpose& stages) const;

 private:
  void for_each_token(Halide::Func values) const;
  void down_rows(Halide::Func matrix) const;
  void along_row(const algorithm::Reduction& reduction, const Halide::Func& found) const;
  void down_columns(const algorithm::Reduction& reduction, const Halide::Func& result) const;
  void in_tiles(Halide::Func values, Halide::Func total) const;
  void vectorise(Halide::Stage stage, int lanes = kFixedLanes) const;

  Parameters parameters_;
};

}  // namespace extattn::schedules
