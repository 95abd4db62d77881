// The schedule of a network's layers on any CPU with float vectors. Channels lie in the lanes.
#pragma once

#include <Halide.h>

#include "generators/algorithm/convolutions.h"
#include "generators/schedules/epilogues.h"

namespace extattn::schedules::network {

using algorithm::column;
using algorithm::line;
using algorithm::row;
using algorithm::vector;
using Halide::Func;
using Halide::TailStrategy;

// A run of results and one line of the filter fill the registers, and the input streams past.
inline void depthwise(const algorithm::Affine& stages) {
  const Halide::Var pixel{"pixel"};
  Func y = stages.y;
  y.split(row, row, pixel, kDepthwiseRun, TailStrategy::GuardWithIf)
      .reorder(column, pixel, vector, row, line)
      .vectorize(column)
      .unroll(pixel)
      .never_partition_all();
  Func total = stages.product.total;
  total.compute_at(y, vector)
      .store_in(Halide::MemoryType::Register)
      .align_bounds(row, kDepthwiseRun)
      .bound_extent(row, kDepthwiseRun)
      .vectorize(column)
      .unroll(row);
  const Halide::RDom& k = stages.product.domain;
  total.update().reorder(column, row, k.x, k.y).vectorize(column).unroll(row).unroll(k.x);
  for_each_epilogue(y, stages.epilogue, kFusedActivations);
}

// `y` has at most the transform's side of rows and lines.
inline void winograd(const algorithm::WinogradTransform& stages, Func y) {
  const Halide::Var place{"place"};
  y.split(row, row, place, stages.side, TailStrategy::GuardWithIf)
      .reorder(column, place, row, line, vector)
      .vectorize(column)
      .unroll(place)
      .never_partition_all();
  Func(stages.down)
      .compute_at(y, vector)
      .bound(line, 0, stages.side)
      .bound(row, 0, stages.given_side)
      .reorder(column, line, row)
      .vectorize(column)
      .unroll(line)
      .unroll(row);
}

// For rows of any width.
inline void along_rows(Func y, int lanes) { y.vectorize(column, lanes, TailStrategy::GuardWithIf); }

inline void along_rows(const Func& y, const algorithm::Reduction& taps, int lanes) {
  along_rows(y, lanes);
  Func total = taps.total;
  total.compute_at(y, column)
      .bound_storage(column, lanes)
      .vectorize(column, lanes, TailStrategy::GuardWithIf);
  total.update().vectorize(column, lanes, TailStrategy::GuardWithIf).reorder(column, taps.domain.x);
}

}  // namespace extattn::schedules::network
