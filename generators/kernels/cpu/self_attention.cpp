// The kernels of self-attention and the hybrid block.
#include <cstdint>

#include "generators/kernels/cpu/kernel.h"

namespace extattn::kernels {
namespace {

class SplitFrequencies : public Kernel<SplitFrequencies> {
 public:
  In<2> x{"x"};  // (channel, token): the whole sample
  GeneratorInput<int32_t> first{"first"};
  GeneratorInput<int32_t> over{"over"};
  GeneratorInput<int32_t> grid_width{"grid_width"};
  Out<2> low{"low"};  // (channel, token), from token `first` on
  Out<2> high{"high"};

  void generate() {
    algorithm::SplitFrequencies stages(algorithm::with_axes(x), x.width(), x.height(), first, over,
                                       grid_width);
    low = stages.low;
    high = stages.high;
    start_at_zero(x, low, high);
    place(stages);
  }
};

// A block of queries is one panel, so every (query, ...) buffer is exactly that wide.
class Attend : public Kernel<Attend> {
 public:
  Words<3> queries{"queries"};  // (query, word)
  Words<3> keys{"keys"};        // (word, key)
  Words<3> values{"values"};    // (channel, word of keys)
  In<1> old_peak{"old_peak"};
  In<1> old_total{"old_total"};
  In<2> old_mix{"old_mix"};
  GeneratorInput<bool> is_banded{"is_banded"};
  GeneratorInput<int32_t> offset{"offset"};
  GeneratorInput<int32_t> window{"window"};
  Out<2> scores{"scores"};    // (query, key)
  Out<2> weights{"weights"};  // as scores, and may be the same memory
  Out<1> peak{"peak"};
  Out<1> total{"total"};
  Out<2> mix{"mix"};  // may be the same memory as old_mix

  void configure() {
    for (Words<3>* operand : {&queries, &keys, &values}) operand->set_type(number_type().tokens);
  }

  void generate() {
    algorithm::Attend stages(queries, keys, values, {old_peak, old_total, old_mix},
                             old_mix.height(), keys.dim(2).extent(), {is_banded, offset, window},
                             number_type(), kExponential);
    scores = stages.scores;
    weights = stages.weights;
    peak = stages.after.peak;
    total = stages.after.total;
    mix = stages.after.mix;
    const int tile_columns = tile_vectors * lanes();
    start_at_zero(queries, keys, values, old_peak, old_total, old_mix, scores, weights, peak, total,
                  mix);
    for (Words<3>* operand : {&queries, &keys, &values})
      make_dense(*operand, number_type().group());
    queries.dim(2).set_stride(number_type().group() * tile_columns);
    make_dense(old_mix, tile_columns);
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

HALIDE_REGISTER_GENERATOR(extattn::kernels::SplitFrequencies, split_frequencies)
HALIDE_REGISTER_GENERATOR(extattn::kernels::Attend, attend)
HALIDE_REGISTER_GENERATOR(extattn::kernels::FinishAttention, finish_attention)
