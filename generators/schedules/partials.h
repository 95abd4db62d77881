#pragma once

#include <Halide.h>

#include "generators/algorithm/pieces.h"

namespace extattn::schedules {

// Gives a reduction's terms to `count` partial results in turn, and gives those, indexed by
// `which`. They loop over `round`. The reduction is left to combine them, over `each`.
inline Halide::Func split_into_partials(const algorithm::Reduction& reduction, int count,
                                        const Halide::RVar& round, const Halide::RVar& each,
                                        const Halide::Var& which) {
  Halide::Func total = reduction.total;
  const Halide::Func partials =
      total.update()
          .split(reduction.domain.x, round, each, count, Halide::TailStrategy::GuardWithIf)
          .rfactor(each, which);
  // Halide would skip the partials that got no term, which makes the loop scalar. Those hold the
  // operation's identity, so all can be combined.
  Halide::Internal::Definition combine = total.function().update(0);
  combine.predicate() = Halide::Internal::const_true();
  combine.schedule().rvars().front().extent = count;
  return partials;
}

}  // namespace extattn::schedules
