#include "runtime/operators/attention.h"

#include <algorithm>

namespace extattn::runtime {

// Whole samples need no hand-overs, so workers take those for as long as that keeps them all busy.
// The samples left over are shared, one after another.
struct Attention::Plan {
  size_t whole_samples;
  Team for_whole;
  Team for_shared;
  Rows<std::byte> workspaces;  // one for each of for_whole; the shared samples reuse the memory
};

Attention::Plan Attention::plan(size_t batch, size_t tokens, const Team& team, Arena& arena) const {
  const size_t work = saturating_multiply(tokens, multiply_adds_per_token(tokens));
  const Team for_batch = team.for_work(saturating_multiply(batch, work));
  const Team for_shared = team.for_work(work).at_most(divide_up(tokens, kRowGroup));
  const size_t left_over = batch % for_batch.size();
  const size_t whole = left_over < for_shared.size() ? batch - left_over : batch;
  const Team for_whole = for_batch.at_most(whole);

  const auto bytes_for = [&](size_t workers) {
    Arena measured;
    measure_sample(measured, tokens, workers);
    return measured.bytes();
  };
  const size_t alone = whole > 0 ? bytes_for(1) : 0;
  const size_t shared = whole < batch ? bytes_for(for_shared.size()) : 0;
  const size_t each = std::max(alone, saturating_add(shared / for_whole.size(), 1));
  return {whole, for_whole, for_shared, arena.take_for_each<std::byte>(for_whole.size(), each)};
}

size_t Attention::workspace_bytes(size_t batch, size_t tokens, const Team& team) const {
  Arena arena;
  static_cast<void>(plan(batch, tokens, team, arena));
  return arena.bytes();
}

void Attention::run(const float* x, float* y, const float* residual, size_t batch, size_t tokens,
                    void* workspace, const Team& team) const {
  Arena arena(workspace);
  const Plan planned = plan(batch, tokens, team, arena);
  const Rows<const float> from{x, channels()};
  const Destination to{{y, channels()}, residual};
  const auto run_samples = [&](Range samples, size_t workspace_index, const Team& helpers) {
    for (size_t row = samples.begin * tokens; row < samples.end * tokens; row += tokens) {
      run_sample(from.from(row), to.from(row), tokens, Arena(planned.workspaces[workspace_index]),
                 helpers);
    }
  };
  planned.for_whole.share(planned.whole_samples, 1,
                          [&](size_t worker, Range part) { run_samples(part, worker, {}); });
  run_samples({planned.whole_samples, batch}, 0, planned.for_shared);
}

}  // namespace extattn::runtime
