// A lowering pass for what moves values between a vector's lanes.
#pragma once

#include <Halide.h>

#include <string>
#include <utility>
#include <vector>

#include "generators/algorithm/pieces.h"

namespace extattn::schedules {

class Shuffles final : public Halide::Internal::IRMutator {
 protected:
  using Expr = Halide::Expr;
  using IRMutator::visit;
  using Shuffle = Halide::Internal::Shuffle;

  Expr visit(const Halide::Internal::Call* call) override {
    if (call->name != algorithm::kExchangeLanes) return IRMutator::visit(call);
    const auto distance =
        static_cast<int>(Halide::Internal::as_const_int(call->args[1]).value_or(0));
    std::vector<int> indices(call->type.lanes());
    for (int lane = 0; lane < std::ssize(indices); ++lane) indices[lane] = lane ^ distance;
    return Shuffle::make({mutate(call->args[0])}, indices);
  }

  // Transposes n vectors of n lanes in log n rounds. As one wide shuffle it takes 2.5 times as many
  // instructions.
  Expr visit(const Shuffle* shuffle) override {
    using namespace Halide::Internal;
    std::vector<Expr> vectors = shuffle->vectors;
    const int lanes = vectors.front().type().lanes();
    if (!shuffle->is_interleave() || std::ssize(vectors) != lanes) return IRMutator::visit(shuffle);

    std::vector<std::pair<std::string, Expr>> lets;
    // Each round pairs vectors `apart` from each other. `source` gives the lane of the pair that
    // goes to a lane of the first result, and the second result takes those `shift` further on.
    const auto round = [&](int apart, int shift, const auto& source) {
      for (Expr& vector : vectors) {
        lets.emplace_back(unique_name("shuffled"), vector);
        vector = Variable::make(vector.type(), lets.back().first);
      }
      const std::vector<Expr> before = vectors;
      for (int i = 0; i < lanes; ++i) {
        std::vector<int> indices(lanes);
        for (int lane = 0; lane < lanes; ++lane)
          indices[lane] = source(lane) + ((i & apart) != 0 ? shift : 0);
        vectors[i] = Shuffle::make({before[i & ~apart], before[i | apart]}, indices);
      }
    };
    // The first two stay inside 128 bits, where shuffles are cheapest.
    round(1, 2, [&](int lane) { return (lane & ~3) + (lane / 2 % 2) + (lane % 2 * lanes); });
    round(2, 2, [&](int lane) { return (lane & ~2) + (lane / 2 % 2 * lanes); });
    for (int i = 0; i < lanes; i += 4) std::swap(vectors[i + 1], vectors[i + 2]);
    for (int apart = 4; apart < lanes; apart *= 2)
      round(apart, 4, [](int lane) { return (lane / 4 * 8) + (lane % 4); });

    Expr result = Shuffle::make_concat(vectors);
    for (; !lets.empty(); lets.pop_back())
      result = Let::make(lets.back().first, lets.back().second, result);
    return result;
  }
};

}  // namespace extattn::schedules
