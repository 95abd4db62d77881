#pragma once

#include "runtime/cpu/guarded_linear.h"
#include "runtime/cpu/normaliser.h"
#include "runtime/cpu/sample.h"
#include "runtime/cpu/score_store.h"

namespace extattn::runtime {

// The two passes over a sample: scores and their first steps, then the last steps and the read-out.
// Each takes a chunk of tokens through all of its steps while the chunk is in cache.
class ExternalAttention {
 public:
  struct Scratch {
    ScoreStore scores;
    Normaliser::Scratch normaliser;
    Rows<std::byte> rooms;  // for each worker
    Rows<float> limits;     // for each product: a vector of the keys' guard's
    Rows<float> probe;      // its tokens, where they must be copied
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

  [[nodiscard]] size_t most_chunk_tokens() const { return most_chunk_tokens_; }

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
  [[nodiscard]] size_t choose_slots(const Sample& sample) const;
  [[nodiscard]] bool asks_the_gate(const Sample& sample) const {
    return sample.active_slots == 0 && gate_weight_ != nullptr;
  }

  // The parts of `run`, for the hybrid block. The x of `weigh` starts at the chunk's first token.
  [[nodiscard]] Passes start(const Sample& sample, size_t slots, const Scratch& scratch) const;
  void set_limits(const Probe& probe, Rows<const float> rows, const Passes& passes) const;
  void weigh(Tokens<const float> x, Range chunk, size_t worker, const Passes& passes) const;
  void read_out(Range part, size_t worker, const Passes& passes) const;

 private:
  // What one worker needs for a chunk.
  struct Room {
    Block inputs;  // a panel of channels
    Block outputs;
    GuardedLinear::Room keys;
  };
  Room take_room(Arena& arena) const;
  [[nodiscard]] Room room_of(const Scratch& scratch, size_t worker) const;

  // Full heads share one product. Each other head has its own.
  [[nodiscard]] size_t products() const { return form_.is_full() ? 1 : form_.heads; }
  [[nodiscard]] size_t memory_of(size_t product) const {
    return form_.memories() > 1 ? product : 0;
  }
  [[nodiscard]] Scores scores_of(size_t product, float* all, size_t tokens, size_t chunk,
                                 const std::int32_t* live) const;

  void probe(const Passes& passes) const;
  void write(const Linear& values, const Operand& weights, size_t product, const Sample& sample,
             Range chunk, const std::int32_t* live, Block panel) const;

  Cpu cpu_;
  ExternalForm form_;
  const float* gate_weight_ = nullptr;
  const float* gate_bias_ = nullptr;
  GuardedLinear keys_;
  Linear values_;
  size_t panel_inputs_;
  size_t panel_outputs_;
  size_t most_chunk_tokens_;
  // Measured once, since a small call has no time for it.
  size_t room_bytes_;
  size_t active_values_bytes_;
};

}  // namespace extattn::runtime
