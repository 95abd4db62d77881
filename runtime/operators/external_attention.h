#pragma once

#include "runtime/operators/normaliser.h"
#include "runtime/operators/outlier_guard.h"
#include "runtime/operators/sample.h"

namespace extattn::runtime {

// The two passes over a sample: scores and their first steps, then the last steps and the read-out.
//
// Slots lie in the vector lanes where they fill them and the arrays are tokens-first. Otherwise
// the tokens do, and the memories are then left operands, of which any number of slots can be used.
class ExternalAttention {
 public:
  struct Scratch {
    ScoreStore::Scratch scores;
    Normaliser::Scratch normaliser;
    Rows<float> panels;         // for each worker: a chunk's tokens, in the lanes
    Rows<float> narrowing;      // for each worker
    Rows<float> scaled_values;  // for each worker
    Rows<float> probe;          // its tokens, if x is channels-first
    float* limits;              // the OutlierGuard's, for each head's channels
    Arena active_values;
  };

  // What the passes over one sample share.
  struct Passes {
    ScoreStore scores;
    Normaliser normaliser;
    Linear values;  // a layer for each product
    const Scratch* scratch;
    bool normalises = true;     // false leaves only the products
    size_t tokens_of_each = 0;  // if several samples share the chunk, each with its own limits
  };

  ExternalAttention(const Cpu& cpu, const Form& form);

  void place(Arena& arena, Layouts layouts);
  // It goes on reading `weights` too.
  void fill(const extattn_weights& weights);

  Scratch take_scratch(Arena& arena, size_t tokens, size_t workers, Layouts layouts) const;
  void run(const Sample& sample, const Scratch& scratch, const Team& team) const;

  // How many samples of this length may share their products. Alone, each would leave most of a
  // tile empty. `run_together` takes them as one, on a single worker.
  [[nodiscard]] size_t samples_together(size_t tokens) const;
  void run_together(const Sample& samples, size_t tokens_of_each, const Scratch& scratch) const;

  // The parts of `run`, for the hybrid block. `start` reads the sample's x only if it asks the
  // gate. The x of `weigh` starts at the chunk's first token.
  [[nodiscard]] bool asks_the_gate(const Sample& sample) const {
    return sample.active_slots == 0 && weights_.gate_weight != nullptr;
  }
  [[nodiscard]] bool has_limits() const { return guard_.is_on(); }
  [[nodiscard]] Passes start(const Sample& sample, const Scratch& scratch) const;
  void set_limits(const Probe& probe, Rows<const float> rows, const Scratch& scratch) const;
  void weigh(Tokens<const float> x, const Chunk& chunk, size_t worker, const Passes& passes) const;
  void read_out(const Sample& sample, Range part, size_t worker, const Passes& passes) const;

 private:
  struct Heads;
  template <typename Visit>
  void for_each_product(size_t active_slots, const Visit& visit) const;

  [[nodiscard]] bool slots_fill_lanes() const;
  [[nodiscard]] size_t choose_slots(const Sample& sample) const;

  // The values of each head's first slots.
  [[nodiscard]] Linear active_values(extattn_precision precision, size_t slots) const;

  // With fewer tokens it costs less to scale the weights, which are in cache and need no copy.
  [[nodiscard]] bool may_scale_values(size_t tokens) const;

  // A narrow head would waste most of a tile's columns, so it is read out in the lanes.
  [[nodiscard]] bool turns_results(const Sample& sample, const Normaliser& normaliser) const;

  // The channels that are in the lanes together: whole heads, and few enough to stay in cache.
  [[nodiscard]] Range panel_channels(size_t channel) const;

  void put_in_lanes(Tokens<const float> x, size_t tokens, size_t channels, Rows<float> panel) const;

  // The scores of some heads. For tokens in the lanes, x is a panel of their channels.
  void score_rows(const Heads& each, Rows<const float> x, Rows<float> scores, size_t tokens,
                  Ahead ahead, size_t worker, const Passes& passes) const;
  void score_lanes(const Heads& each, const TileKernels& tile, Rows<const float> x,
                   Rows<float> scores, size_t tokens, Ahead ahead, size_t worker,
                   const Passes& passes) const;
  void read_out_chunk(const Sample& sample, const Chunk& chunk, size_t worker,
                      const Passes& passes) const;

  Cpu cpu_;
  ExternalForm form_;
  extattn_weights weights_{};
  Linear keys_;
  OutlierGuard guard_;
  Linear values_;
};

}  // namespace extattn::runtime
