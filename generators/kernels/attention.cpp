// The kernels of External Attention, self-attention and the hybrid block.
#include "generators/kernels/kernel.h"

namespace extattn::kernels {
namespace {

class WeighTokens : public Kernel<WeighTokens> {
 public:
  In<2> x{"x"};                     // (channel, token)
  In<3> keys{"keys"};               // panels of (slot, channel)
  Out<2> scores{"scores"};          // (slot, token), padded to whole panels
  Out<2> weights{"weights"};        // as scores, and may be the same memory
  Out<1> chunk_sums{"chunk_sums"};  // (slot), padded to whole panels

  void generate() {
    const Expr padded_slots = keys.dim(2).extent() * tile_columns;
    algorithm::WeighTokens stages(x, as_panels(keys), x.width(), padded_slots, x.height());
    scores = stages.scores;
    weights = stages.weights;
    chunk_sums = stages.chunk_sums;
    start_at_zero(x, keys, scores, weights, chunk_sums);
    for (Out<2>* matrix : {&scores, &weights}) {
      matrix->dim(0).set_extent(padded_slots).dim(1).set_extent(x.height());
    }
    chunk_sums.dim(0).set_extent(padded_slots);
    place(stages);
    stream(x);
  }
};

class DivideValues : public Kernel<DivideValues> {
 public:
  In<2> chunk_sums{"chunk_sums"};         // (slot, chunk), padded to whole vectors
  In<3> values{"values"};                 // panels of (channel, slot)
  Out<1> inverse_total{"inverse_total"};  // (slot), padded likewise
  Out<3> divided{"divided"};              // as values

  void generate() {
    algorithm::DivideValues stages({chunk_sums, chunk_sums.height()}, values);
    inverse_total = stages.totals.inverse;
    divided = stages.divided;
    start_at_zero(chunk_sums, values, inverse_total, divided);
    make_dense(values, tile_columns);
    make_dense(divided, tile_columns);
    place(stages);
  }
};

// Every (slot, ...) buffer is padded to whole vectors.
class DivideWeights : public Kernel<DivideWeights> {
 public:
  In<2> chunk_sums{"chunk_sums"};         // (slot, chunk)
  In<2> weights{"weights"};               // (slot, token)
  Out<1> inverse_total{"inverse_total"};  // (slot)
  Out<2> divided{"divided"};              // as weights, and may be the same memory

  void generate() {
    algorithm::DivideWeights stages({chunk_sums, chunk_sums.height()}, weights);
    inverse_total = stages.totals.inverse;
    divided = stages.divided;
    start_at_zero(chunk_sums, weights, inverse_total, divided);
    place(stages);
  }
};

class SplitFrequencies : public Kernel<SplitFrequencies> {
 public:
  In<2> x{"x"};  // (channel, token), from token -1 and to one past the outputs where those exist
  Out<2> low{"low"};
  Out<2> high{"high"};

  void generate() {
    algorithm::SplitFrequencies stages(x, x.dim(1).min(), x.dim(1).max());
    low = stages.low;
    high = stages.high;
    x.dim(0).set_min(0);
    start_at_zero(low, high);
    place(stages);
  }
};

// A block of queries is one panel, so every (query, ...) buffer is exactly that wide.
class Attend : public Kernel<Attend> {
 public:
  In<2> queries{"queries"};  // (query, channel)
  In<2> keys{"keys"};        // (channel, key)
  In<2> values{"values"};    // (channel, key)
  In<1> old_peak{"old_peak"};
  In<1> old_total{"old_total"};
  In<2> old_mix{"old_mix"};
  Out<2> scores{"scores"};    // (query, key)
  Out<2> weights{"weights"};  // as scores, and may be the same memory
  Out<1> peak{"peak"};
  Out<1> total{"total"};
  Out<2> mix{"mix"};  // may be the same memory as old_mix

  void generate() {
    algorithm::Attend stages(queries, keys, values, {old_peak, old_total, old_mix}, keys.width(),
                             keys.height());
    scores = stages.scores;
    weights = stages.weights;
    peak = stages.after.peak;
    total = stages.after.total;
    mix = stages.after.mix;
    start_at_zero(queries, keys, values, old_peak, old_total, old_mix, scores, weights, peak, total,
                  mix);
    for (In<2>* block : {&queries, &old_mix}) make_dense(*block, tile_columns);
    for (Out<2>* block : {&scores, &weights, &mix}) make_dense(*block, tile_columns);
    place(stages);
  }
};

class FinishAttention : public Kernel<FinishAttention> {
 public:
  In<1> total{"total"};         // (query), padded to whole vectors
  In<2> mix{"mix"};             // (query, channel), padded likewise
  Out<2> attended{"attended"};  // (channel, query)

  void generate() {
    algorithm::FinishAttention stages(total, mix, mix.height());
    attended = stages.attended;
    start_at_zero(total, mix, attended);
    place(stages);
  }
};

}  // namespace
}  // namespace extattn::kernels

HALIDE_REGISTER_GENERATOR(extattn::kernels::WeighTokens, weigh_tokens)
HALIDE_REGISTER_GENERATOR(extattn::kernels::DivideValues, divide_values)
HALIDE_REGISTER_GENERATOR(extattn::kernels::DivideWeights, divide_weights)
HALIDE_REGISTER_GENERATOR(extattn::kernels::SplitFrequencies, split_frequencies)
HALIDE_REGISTER_GENERATOR(extattn::kernels::Attend, attend)
HALIDE_REGISTER_GENERATOR(extattn::kernels::FinishAttention, finish_attention)
