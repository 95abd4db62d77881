// The schedule for NVIDIA GPUs. It also compiles to OpenCL, where plain loops stand in for the
// tensor cores.
#pragma once

#include <Halide.h>

#include <string>
#include <vector>

#include "generators/algorithm/batch_products.h"
#include "generators/algorithm/gradients.h"
#include "generators/algorithm/live_tokens.h"

namespace extattn::schedules {

// What a block of threads computes of a product, and how deep it stages the operands.
struct BlockTile {
  int tokens;
  int features;
  int depth;
};

class Cuda {
 public:
  using Reductions = std::vector<algorithm::Reduction>;

  Cuda(Halide::Pipeline pipeline, const Halide::Target& target, BlockTile tile);

  // The buffer's elements are of `type`, an extattn_type. Call it before the rest.
  Cuda& with_type(const std::string& buffer, const Halide::Expr& type);

  static algorithm::Exponential exponential(const Halide::Target& target);

  void apply(algorithm::Projection& stages);
  void apply(algorithm::Projection& stages, algorithm::FinalWeights& operand);
  void apply(algorithm::WeighChunks& stages);
  static void apply(algorithm::FinalWeights& stages);
  void apply(algorithm::ChunkGradients& stages, Halide::Func column_sums) const;
  void apply(algorithm::ChunkGradients& stages, algorithm::FirstStepGradient& first,
             Halide::Func results) const;
  static void apply(algorithm::RankTokens& stages);

  // `result` needs reductions that leave its rows, or its columns.
  static void along_rows(Halide::Func result, const Reductions& reductions);
  static void down_columns(Halide::Func result, const Reductions& reductions, int columns);

  static void each_element(Halide::Func result);

 private:
  void multiply(const algorithm::Biased& stages, const Halide::LoopLevel& block);

  Halide::Pipeline pipeline_;
  Halide::Target target_;
  BlockTile tile_;
};

}  // namespace extattn::schedules
