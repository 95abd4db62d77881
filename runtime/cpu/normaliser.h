#pragma once

#include "runtime/common/form.h"
#include "runtime/cpu/dropout.h"
#include "runtime/cpu/linear.h"

namespace extattn::runtime {

// The scores that one product gives for a chunk of tokens. Its heads follow one another down the
// rows.
struct Scores {
  Block block;
  size_t vectors;
  Range heads;
  size_t chunk;  // its index
  const std::int32_t* live;

  // `all` holds those of every product, one after another.
  // NOLINTNEXTLINE(readability-non-const-parameter): the block writes through it.
  static Scores of(const ExternalForm& form, PowerOfTwo lanes, size_t product, float* all,
                   size_t tokens, size_t chunk, const std::int32_t* live) {
    const size_t vectors = divide_up(tokens, lanes);
    return {Block{all, form.memory_slots() * lanes}.from(product * vectors), vectors,
            form.is_full() ? Range{0, form.heads} : Range{product, product + 1}, chunk, live};
  }
};

// Turns scores into the operand of the read-out, by the steps of algorithm/external_attention.h.
class Normaliser {
 public:
  struct Scratch {
    Rows<float> peaks;      // for each chunk
    Rows<float> totals;     // for each chunk
    Rows<float> logsumexp;  // for each worker
    Rows<float> factors;    // for each worker
    float* zeros;
  };

  // What a call may ask of a chunk's finished weights.
  struct Extras {
    const Dropout* dropout;
    Rows<float> attention;  // of [H, S], or null
    size_t tokens;
  };

  static Scratch take_scratch(Arena& arena, const Target& target, const ExternalForm& form,
                              size_t chunks, size_t workers);

  // `slots` and `tokens` are those in use.
  Normaliser(const Cpu& cpu, const ExternalForm& form, const Scratch& scratch, size_t slots,
             size_t tokens);

  [[nodiscard]] size_t slots() const { return slots_; }

  // Takes the lines that `weigh` will write for these chunks out of other cores' caches, in one
  // sweep. One at a time, each would stall the stores behind it.
  void claim(Range chunks) const;

  // The first pass.
  void weigh(const Scores& scores) const;

  // The second, once every chunk is weighed. Each worker finds the columns' logsumexp for itself,
  // which saves a hand-over, and then finishes its chunks. `kept` gets it as [H, S], or is null.
  void find_logsumexp(size_t chunks, size_t worker, float* kept) const;
  [[nodiscard]] Operand finish(const Scores& scores, const Linear& values, size_t worker,
                               const Operand& room, const Extras& extras) const;

  // Both passes at once, for samples that each have a run of `sample_lanes` lanes.
  [[nodiscard]] Operand finish_short_samples(const Scores& scores, size_t sample_lanes,
                                             const Linear& values, const Operand& room,
                                             const Extras& extras) const;

 private:
  [[nodiscard]] float* rows_of(const Scores& scores, size_t head) const;
  void add_extras(Block weights, size_t vectors, size_t head, const Extras& extras) const;

  // The second pass on one head's kept exps.
  void rescale(const Products& products, const Scores& scores, size_t head, size_t worker,
               const Operand& to) const;
  // From finished weights.
  [[nodiscard]] Operand quantise(const Scores& scores, const Linear& values, size_t worker,
                                 const Operand& room) const;
  [[nodiscard]] Operand shaped_for(const Linear& values, const Operand& room) const;

  const Target* target_;
  const ExternalForm* form_;
  Scratch scratch_;
  Kept kept_;
  bool is_coarse_;
  size_t slots_;
  size_t padded_slots_;
  size_t tokens_;
  size_t vectors_at_once_;  // that are rescaled together
  float mean_weight_;
};

}  // namespace extattn::runtime
