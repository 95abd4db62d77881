// What the schedules of CPUs with float vectors share: a register tile, and strips of vectors.
//
// A kernel is serial and works on a block that the runtime has sized for the cache. Whatever has a
// run-time size is one of its outputs, so it allocates nothing and needs no Halide runtime.
#pragma once

#include <Halide.h>

#include <memory>
#include <stdexcept>
#include <string>

#include "generators/algorithm/gate.h"
#include "generators/algorithm/layers.h"
#include "generators/algorithm/low_pass.h"
#include "generators/algorithm/normalisation.h"
#include "generators/algorithm/numbers.h"
#include "generators/algorithm/outliers.h"
#include "generators/algorithm/packing.h"
#include "generators/algorithm/pixels.h"
#include "generators/algorithm/self_attention.h"
#include "generators/schedules/prefetch.h"

namespace extattn::schedules {

// The accumulators of a matrix product.
struct Tile {
  int rows;
  int columns;  // also the width of a packed panel
};

// What a kernel must be ready for. One that is made for a single operator can do with less code.
struct Needs {
  int chunk_tokens = kChunkTokens;
  bool activations = true;
  bool residuals = true;
};

class CpuSchedule {
 public:
  CpuSchedule(const Halide::Target& target, Tile tile, Needs needs)
      : lanes_(target.natural_vector_size<float>()), tile_(tile), needs_(needs) {}
  virtual ~CpuSchedule() = default;

  // Says that `buffer`, the left operand of a product, may have to come from main memory.
  void stream(Halide::Pipeline pipeline, const std::string& buffer) const {
    pipeline.add_custom_lowering_pass(new PrefetchRows(buffer, tile_.rows));
  }

  // Says that `walk` will be read next. The product of `buffer` takes `group` terms in a step.
  virtual void prefetch(Halide::Pipeline pipeline, const std::string& buffer, const Walk& walk,
                        int group, const Halide::Expr& rows) const = 0;

  // Says that the rows of a product's result may not be in this core's cache.
  virtual void stream_out(Halide::Pipeline pipeline) const = 0;

  // What every kernel gets.
  virtual void finish(Halide::Pipeline pipeline) const = 0;

  void apply(algorithm::Narrow& stages) const;
  void apply(algorithm::WeightSizes& stages) const;
  void apply(algorithm::TokenPairs& stages) const;
  void apply(algorithm::LineSummary& stages) const;
  void apply(algorithm::Pack& stages) const;
  void apply(algorithm::Copy& stages) const;
  void apply(algorithm::Transpose& stages) const;
  void apply(algorithm::UnitShares& stages) const;
  void apply(algorithm::Shares& stages) const;
  void apply(algorithm::RowSoftmax& stages) const;
  void apply(algorithm::ColumnLevels& stages) const;
  void apply(algorithm::Rescale& stages) const;
  void apply(algorithm::RescaleAndDivide& stages) const;
  void apply(algorithm::Gate& stages) const;
  void apply(algorithm::SplitFrequencies& stages) const;
  void apply(algorithm::Attend& stages) const;
  void apply(algorithm::FinishAttention& stages) const;
  void apply(algorithm::Affine& stages) const;
  void apply(algorithm::DotProducts& stages) const;
  void apply(algorithm::Rotate& stages) const;
  void apply(algorithm::LayerNorm& stages) const;
  void apply(algorithm::MeanPool& stages) const;
  void apply(algorithm::Softmax& stages) const;
  void apply(algorithm::FilterAlongX& stages) const;
  void apply(algorithm::FilterAlongY& stages) const;
  void apply(algorithm::Standardise& stages) const;

 protected:
  [[nodiscard]] int tile_rows() const { return tile_.rows; }

 private:
  // NOLINTNEXTLINE(modernize-use-nodiscard): it also schedules its argument.
  Halide::Func for_each_token(Halide::Func values) const;
  void tile(Halide::Func result, const algorithm::Product& product,
            Halide::TailStrategy column_tail) const;
  void sweep(Halide::Func matrix) const;
  void reduce(const Halide::Func& result, const algorithm::Reduction& reduction) const;
  void down_strips(Halide::Func result, const algorithm::Reduction& reduction) const;
  void along_rows(Halide::Func result, const algorithm::Reduction& reduction) const;
  void along_each_row(const Halide::Func& result, const algorithm::Reduction& reduction) const;
  void transpose(Halide::Func result, Halide::Func source, Halide::TailStrategy column_tail,
                 Halide::TailStrategy row_tail) const;

  int lanes_;
  Tile tile_;
  Needs needs_;
};

std::unique_ptr<CpuSchedule> x86(const Halide::Target& target, Tile tile, Needs needs);
std::unique_ptr<CpuSchedule> arm(const Halide::Target& target, Tile tile, Needs needs);

inline std::unique_ptr<CpuSchedule> for_target(const Halide::Target& target, Tile tile,
                                               Needs needs) {
  if (target.arch == Halide::Target::X86) return x86(target, tile, needs);
  if (target.arch == Halide::Target::ARM) return arm(target, tile, needs);
  throw std::invalid_argument("extattn has no schedule in floats for " + target.to_string());
}

}  // namespace extattn::schedules
