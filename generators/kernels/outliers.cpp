// The kernels that measure what narrow products lose. See algorithm/outliers.h.
#include "generators/kernels/kernel.h"

namespace extattn::kernels {
namespace {

using algorithm::with_axes;

class WeightSizes : public Kernel<WeightSizes> {
 public:
  In<2> weights{"weights"};  // (k, feature)
  In<1> steps{"steps"};      // (feature)
  Out<1> of_column{"of_column"};
  Out<1> of_row{"of_row"};    // one number
  Out<1> of_step{"of_step"};  // likewise

  void generate() {
    algorithm::WeightSizes stages(with_axes(weights), weights.width(), weights.height(), steps,
                                  steps.width());
    of_column = stages.of_column;
    of_row = stages.of_row;
    of_step = stages.of_step;
    start_at_zero(weights, steps, of_column, of_row, of_step);
    of_column.dim(0).set_extent(weights.width());
    place(stages);
  }
};

class TokenPairs : public Kernel<TokenPairs> {
 public:
  In<2> first{"first"};  // (k, pair)
  In<2> second{"second"};
  GeneratorInput<float> second_counts{"second_counts"};
  In<1> column_sizes{"column_sizes"};
  Out<1> variance{"variance"};  // (pair)
  Out<1> squared_length{"squared_length"};
  Out<1> largest{"largest"};

  void generate() {
    algorithm::TokenPairs stages(with_axes(first), with_axes(second), second_counts, first.width(),
                                 column_sizes, number_type().are_integers());
    variance = stages.variance;
    squared_length = stages.squared_length;
    largest = stages.largest;
    start_at_zero(first, second, column_sizes, variance, squared_length, largest);
    place(stages);
  }
};

class LargestResults : public Kernel<LargestResults> {
 public:
  Halide::GeneratorParam<bool> tokens_in_lanes{"tokens_in_lanes", false};

  In<2> y{"y"};               // with the tokens in the lanes, padded to whole vectors
  In<1> bias{"bias"};         // (feature)
  Out<1> largest{"largest"};  // (token), padded to whole vectors

  void generate() {
    const algorithm::Axis columns{column, y.width()};
    const algorithm::Axis rows{row, y.height()};
    const algorithm::Axis& feature = tokens_in_lanes ? rows : columns;
    algorithm::LineSummary stages = algorithm::largest_results(
        with_axes(y), bias(feature.var), feature, tokens_in_lanes ? columns : rows);
    largest = stages.result;
    start_at_zero(y, bias, largest);
    place(stages);
  }
};

class LostSums : public Kernel<LostSums> {
 public:
  In<2> weights{"weights"};        // (k, feature)
  In<1> narrow_sum{"narrow_sum"};  // (feature), padded to whole vectors
  Out<1> lost{"lost"};             // likewise

  void generate() {
    algorithm::LineSummary stages =
        algorithm::lost_sums(with_axes(weights), weights.width(), weights.height(), narrow_sum);
    lost = stages.result;
    start_at_zero(weights, narrow_sum, lost);
    place(stages);
  }
};

}  // namespace
}  // namespace extattn::kernels

HALIDE_REGISTER_GENERATOR(extattn::kernels::WeightSizes, weight_sizes)
HALIDE_REGISTER_GENERATOR(extattn::kernels::TokenPairs, token_pairs)
HALIDE_REGISTER_GENERATOR(extattn::kernels::LargestResults, largest_results)
HALIDE_REGISTER_GENERATOR_ALIAS(largest_results_in_lanes, largest_results,
                                {{"tokens_in_lanes", "true"}})
HALIDE_REGISTER_GENERATOR(extattn::kernels::LostSums, lost_sums)
