// What the schedules of CPUs with float vectors share. blocks.h has the stages that work on blocks,
// and these are the rest.
//
// A kernel is serial and works on a piece that the runtime has sized for the cache. Whatever has a
// run-time size is one of its outputs, so it allocates nothing and needs no Halide runtime.
#pragma once

#include <Halide.h>

#include <memory>
#include <stdexcept>
#include <string>

#include "generators/algorithm/gate.h"
#include "generators/algorithm/hybrid.h"
#include "generators/algorithm/pixels.h"
#include "generators/algorithm/self_attention.h"
#include "generators/schedules/blocks.h"
#include "generators/schedules/prefetch.h"

namespace extattn::schedules {

class CpuSchedule {
 public:
  CpuSchedule(const Halide::Target& target, Tile tile)
      : lanes_(target.natural_vector_size<float>()), tile_(tile) {}
  virtual ~CpuSchedule() = default;

  // Says that `walk` will be used next, for the loop that reads `buffer` to fetch.
  virtual void prefetch(Halide::Pipeline pipeline, const std::string& buffer,
                        const Walk& walk) const = 0;

  // What every kernel gets.
  virtual void finish(Halide::Pipeline pipeline) const = 0;

  void apply(algorithm::QuantiseImage& stages) const;
  void apply(algorithm::ToBfloats& stages) const;
  void apply(algorithm::WeightSizes& stages) const;
  void apply(algorithm::Transpose& stages) const;
  void apply(algorithm::Gate& stages) const;
  void apply(algorithm::SplitFrequencies& stages) const;
  void apply(algorithm::Attend& stages) const;
  void apply(algorithm::FinishAttention& stages) const;
  void apply(algorithm::DotProducts& stages) const;
  void apply(algorithm::Rotate& stages) const;
  void apply(algorithm::LayerNorm& stages) const;
  void apply(algorithm::MeanPool& stages) const;
  void apply(algorithm::Softmax& stages) const;
  void apply(algorithm::FilterAlongX& stages) const;
  void apply(algorithm::FilterAlongY& stages) const;
  void apply(algorithm::Standardise& stages) const;

 private:
  [[nodiscard]] int tile_columns() const { return tile_.vectors * lanes_; }
  void tile(Halide::Func result, const algorithm::Product& product) const;
  void over_all(const algorithm::Reduction& reduction) const;
  void along_rows(Halide::Func result, const algorithm::Reduction& reduction) const;
  void along_each_row(const Halide::Func& result, const algorithm::Reduction& reduction) const;
  void transpose(Halide::Func result, Halide::Func source) const;

  int lanes_;
  Tile tile_;
};

std::unique_ptr<CpuSchedule> x86(const Halide::Target& target, Tile tile);
std::unique_ptr<CpuSchedule> arm(const Halide::Target& target, Tile tile);
std::unique_ptr<CpuSchedule> scalar(const Halide::Target& target, Tile tile);

inline std::unique_ptr<CpuSchedule> for_target(const Halide::Target& target, Tile tile) {
  if (target.arch == Halide::Target::X86) return x86(target, tile);
  if (target.arch == Halide::Target::ARM) return arm(target, tile);
  if (target.arch == Halide::Target::Hexagon) return scalar(target, tile);
  throw std::invalid_argument("extattn has no schedule in floats for " + target.to_string());
}

}  // namespace extattn::schedules
