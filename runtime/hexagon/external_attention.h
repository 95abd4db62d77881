#pragma once

#include <memory>
#include <optional>

#include "runtime/common/form.h"
#include "runtime/hexagon/job.h"

namespace extattn::runtime::fixed {

// The two passes of generators/algorithm/normalisation.h. Split and shared heads take them in turn.
class ExternalAttention {
 public:
  struct Scratch {
    Matrix scores;
    Values logsumexp;  // for each chunk, and then the first is for all
  };

  [[nodiscard]] Status init(const ExternalForm& form, const extattn_weights& weights);

  Scratch take_scratch(Arena& arena, size_t tokens, Widths& widths) const;

  // By the gate, or all of a head's if there is none.
  [[nodiscard]] size_t choose_slots(const Source& x, const Job& job, const Scratch& scratch) const;

  // With the first `used` slots of each head.
  void run(const Source& x, Sink& y, size_t used, const Job& job, const Scratch& scratch) const;

 private:
  struct Memory {
    OwnedLayer keys;
    OwnedLayer values;
  };

  void weigh(const Matrix& scores, size_t rows, size_t used) const;
  void find_logsumexp(Values logits, size_t rows, bool are_all, std::int32_t* logsumexp) const;

  ExternalForm form_{};
  std::unique_ptr<Memory[]> memories_;  // NOLINT(modernize-avoid-c-arrays): a vector would throw.
  std::optional<float> gate_bias_;      // if there is a gate
  OwnedLayer gate_;
};

}  // namespace extattn::runtime::fixed
