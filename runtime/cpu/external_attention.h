#pragma once

#include "runtime/cpu/normaliser.h"
#include "runtime/cpu/score_store.h"
#include "runtime/cpu/scorer.h"

namespace extattn::runtime {

// The two passes over a sample: scores and their first steps, then the last steps and the read-out.
// Each takes a chunk of tokens through all of its steps while the chunk is in cache.
class ExternalAttention {
 public:
  struct Scratch {
    ScoreStore scores;
    Normaliser::Scratch normaliser;
    Rows<std::byte> rooms;  // for each worker
    Rows<float> staging;    // for each worker: a chunk of x or y
    Scorer::Limits limits;
    Arena active_values;
  };

  // What the passes over one sample share.
  struct Passes {
    const Sample* sample;
    const Scratch* scratch;
    Normaliser normaliser;
    Linear values;
    bool has_limits;
    size_t chunk_tokens;
  };

  ExternalAttention(const Cpu& cpu, const Form& form);

  void place(Arena& arena);
  // It goes on reading the gate's weights.
  void fill(const extattn_weights& weights);

  [[nodiscard]] size_t most_chunk_tokens() const { return shape_.most_tokens(); }

  Scratch take_scratch(Arena& arena, size_t tokens, size_t workers, CallTraits call) const;
  void run(const Sample& sample, const Scratch& scratch, const Team& team) const;

  // One chunk of tokens-first rows, in which each sample has a run of `sample_lanes`. Unless they
  // are uneven, each has `tokens` live ones and uses every slot.
  struct ShortSamples {
    size_t sample_lanes;
    size_t tokens;
    bool are_uneven;
    const std::int32_t* live;
  };
  void run_short(const Sample& chunk, const ShortSamples& samples, const Scratch& scratch) const;

  // Also reports them. It reads x only if it asks the gate.
  [[nodiscard]] size_t choose_slots(const Sample& sample, const Scratch& scratch) const;
  [[nodiscard]] bool asks_the_gate(const Sample& sample) const {
    return sample.active_slots == 0 && gate_weight_ != nullptr;
  }

  // The parts of `run`, for the hybrid block. The x of `weigh` starts at the chunk's first token.
  [[nodiscard]] Passes start(const Sample& sample, size_t slots, const Scratch& scratch) const;
  void set_limits(const Probe& probe, Rows<const float> rows, const Passes& passes) const;
  void weigh(const TokenArray& x, Range chunk, size_t worker, const Passes& passes) const;
  void read_out(Range part, size_t worker, const Passes& passes) const;

 private:
  [[nodiscard]] ChunkRoom room_of(const Scratch& scratch, size_t worker) const;
  [[nodiscard]] Scores scores_of(size_t product, float* all, size_t tokens, size_t chunk,
                                 const std::int32_t* live) const;

  // Calls weights_of(product) for the operand of each read-out.
  template <typename WeightsOf>
  void write(const Linear& values, const Sample& sample, Range chunk, const std::int32_t* live,
             Block panel, float* staging, const WeightsOf& weights_of) const;

  Cpu cpu_;
  ExternalForm form_;
  const float* gate_weight_ = nullptr;
  const float* gate_bias_ = nullptr;
  Scorer scorer_;
  Linear values_;
  ChunkShape shape_;
  // Measured once, since a small call has no time for it.
  size_t room_bytes_;
  size_t active_values_bytes_;
};

}  // namespace extattn::runtime
