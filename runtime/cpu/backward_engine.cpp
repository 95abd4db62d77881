// Spreads a backward pass over the workers. A group of tokens is either some whole samples, or the
// same share of every sample.
#include "runtime/cpu/backward_engine.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "runtime/common/call_options.h"
#include "runtime/cpu/group_sums.h"
#include "runtime/cpu/live_tokens.h"
#include "runtime/cpu/score_store.h"
#include "runtime/cpu/short_chunk.h"

namespace extattn::runtime {
namespace {

// A group has sums as large as the weights, which takes this many tokens to repay.
constexpr size_t kLeastGroupTokens = 256;
constexpr size_t kMostGroups = 64;

// With this many samples, whole ones keep the workers busy.
constexpr size_t kManySamples = 8;

// The memory of one call, and its run.
class Backward {
 public:
  Backward(const ChunkGradients& gradients, const Target& target, const Form& form,
           const ExternalForm& external, const extattn_call& call, const Team& team, Arena& arena)
      : gradients_(gradients),
        target_(&target),
        form_(&external),
        call_(&call),
        x_(TokenArray::x_of(target, form, call)),
        of_y_(target, call.gradients->y, typed_arrays(call).y_type,
              strides_of(call, external.out_channels, call.gradients->y_strides),
              external.out_channels),
        of_x_(target, call.gradients->x, typed_arrays(call).x_type,
              dense_strides(call, external.channels), external.channels),
        has_sample_weights_(call.weights->memories_per_sample != 0),
        are_short_(is_short(call.tokens, target.lanes)),
        shares_samples_(call.batch < kManySamples && chunks_of(call.tokens) > 1),
        sums_(target, external, *call.gradients, count_groups(), arena),
        team_(team.for_work(saturating_multiply(saturating_multiply(call.batch, call.tokens),
                                                2 * form.multiply_adds_per_token(call.tokens)))
                  .at_most(sums_.groups().size())) {
    if (!has_sample_weights_) gradients_.place(arena);
    Arena room;
    static_cast<void>(gradients_.take_room(room));
    rooms_ = arena.take_for_each<std::byte>(team_.size(), room.bytes());
    Arena for_sample;
    static_cast<void>(take_sample_scratch(for_sample));
    samples_ =
        arena.take_for_each<std::byte>(shares_samples_ ? 1 : team_.size(), for_sample.bytes());
  }

  void run() {
    if (!has_sample_weights_) gradients_.fill(*call_->weights, *call_->gradients);
    const Range groups = sums_.groups();
    if (shares_samples_) {
      for_each_group(groups, team_, [&](size_t, size_t group) { sums_.clear(group); });
      run_samples({0, call_->batch}, groups, 0, team_);
    } else {
      std::atomic<size_t> next = 0;
      team_.parallel_for(team_.size(), 1, [&](size_t worker, Range) {
        for (size_t group = next++; group < groups.end; group = next++) {
          sums_.clear(group);
          run_samples(share(call_->batch, group, groups), {group, group + 1}, worker, {});
        }
      });
    }
    if (!has_sample_weights_) sums_.write(GroupSums::Of::memories, groups, 0, team_);
    sums_.write(GroupSums::Of::biases, groups, 0, team_);
  }

 private:
  struct SampleScratch {
    ChunkGradients gradients;  // with the sample's weights
    std::uint32_t* places;
    Scorer::Limits limits;
    ScoreStore scores;
    ScoreStore of_logits;
    Rows<float> column_sums;  // for each chunk. The first then holds those of all
    Rows<float> short_x;      // and likewise for the other two arrays
    Rows<float> short_of_y;
    Rows<float> short_of_x;
  };

  static Range share(size_t count, size_t group, Range groups) {
    const size_t index = group - groups.begin;
    return {index * count / groups.size(), (index + 1) * count / groups.size()};
  }

  template <typename Task>
  static void for_each_group(Range groups, const Team& team, const Task& task) {
    team.parallel_for(groups.size(), 1, [&](size_t worker, Range part) {
      for (size_t i = part.begin; i < part.end; ++i) task(worker, groups.begin + i);
    });
  }

  [[nodiscard]] size_t chunks_of(size_t tokens) const {
    return divide_up(tokens, gradients_.shape().step(tokens));
  }

  [[nodiscard]] size_t count_groups() const {
    const size_t repaid = saturating_multiply(call_->batch, call_->tokens) / kLeastGroupTokens;
    const size_t possible = shares_samples_ ? chunks_of(call_->tokens) : call_->batch;
    return std::bit_floor(
        std::clamp<size_t>(possible, 1, std::clamp<size_t>(repaid, 2, kMostGroups)));
  }

  SampleScratch take_sample_scratch(Arena& arena) const {
    const ChunkShape& shape = gradients_.shape();
    const size_t short_rows = are_short_ ? shape.most_tokens() : 0;
    const size_t tokens = std::max(call_->tokens, short_rows);
    const size_t chunks = shape.most_chunks(tokens);
    const auto take_store = [&] {
      return ScoreStore(arena, *form_, target_->lanes, shape.most_tokens(), tokens, chunks, 1,
                        false);
    };
    ChunkGradients own = gradients_;
    if (has_sample_weights_) own.place(arena);
    return {own,
            arena.take<std::uint32_t>(call_->mask != nullptr ? 1 : 0, call_->tokens).data,
            own.scorer().take_limits(arena),
            take_store(),
            take_store(),
            arena.take(chunks, own.columns()),
            arena.take(short_rows, form_->channels),
            arena.take(short_rows, form_->out_channels),
            arena.take(short_rows, form_->channels)};
  }

  [[nodiscard]] ChunkGradients::Room room_of(size_t worker) const {
    Arena arena(rooms_[worker]);
    return gradients_.take_room(arena);
  }

  [[nodiscard]] size_t slots_of(size_t sample) const {
    return call_->active_slots != nullptr ? static_cast<size_t>(call_->active_slots[sample])
                                          : form_->slots;
  }

  // The team's workers are numbered from `first_worker`.
  void run_samples(Range samples, Range groups, size_t first_worker, const Team& team) const {
    Arena arena(samples_[first_worker]);
    SampleScratch scratch = take_sample_scratch(arena);
    const bool goes_together = are_short_ && !has_sample_weights_;
    const size_t step =
        goes_together ? gradients_.shape().most_tokens() / std::bit_ceil(call_->tokens) : 1;
    samples.in_steps(step, [&](Range some) {
      if (has_sample_weights_) {
        scratch.gradients.fill(weights_of_sample({.external = *form_}, *call_->weights, some.begin),
                               *call_->gradients);
      }
      if (are_short_) {
        run_short(some, scratch, sums_[groups.begin], room_of(first_worker));
      } else {
        run_sample(some.begin, scratch, groups, first_worker, team);
      }
      if (has_sample_weights_) sums_.hand_over(groups, some.begin, team);
    });
  }

  void run_sample(size_t index, const SampleScratch& scratch, Range groups, size_t first_worker,
                  const Team& team) const {
    const ChunkGradients& gradients = scratch.gradients;
    const LiveSpan span(*call_, index, scratch.places);
    Sample sample{
        .x = x_.of_sample(index).from(span.first), .tokens = span.count, .holes = span.holes};
    sample.read_options(*call_, index);
    sample.first_place += span.first;
    const bool has_limits = gradients.scorer().needs_limits(sample.tokens);
    if (has_limits)
      gradients.scorer().set_limits(sample, room_of(first_worker).chunk.inputs, scratch.limits);
    std::array<float, std::tuple_size_v<LiveLanes>> gains;
    gains.fill(form_->gain(sample.live_tokens()));

    const size_t step = gradients.shape().step(sample.tokens);
    const size_t chunks = divide_up(sample.tokens, step);
    const auto for_each_chunk = [&](auto pass, bool has_own_sums) {
      for_each_group(groups, team, [&](size_t worker, size_t group) {
        const ChunkGradients::Room room = room_of(first_worker + worker);
        const Range own = share(chunks, group, groups);
        for (size_t i = own.begin; i < own.end; ++i) {
          const Range chunk{i * step, std::min((i + 1) * step, sample.tokens)};
          const size_t token = span.first + chunk.begin;
          LiveLanes live;
          mark_live(sample, chunk, slots_of(index), live);
          const Dropout dropout(*target_, sample, chunk);
          (gradients.*pass)(
              {sample.x.from(chunk.begin), of_y_.of_sample(index).from(token),
               of_x_.of_sample(index).from(token), chunk.size(), live.data(), span.holes.count > 0,
               &dropout, gains.data(), 0, has_limits ? &scratch.limits : nullptr,
               call_->column_logsumexp + (index * form_->all_slots()),
               scratch.scores.place_of(chunk, i, {}), scratch.of_logits.place_of(chunk, i, {}),
               scratch.column_sums[has_own_sums ? i : 0]},
              sums_[group], room);
        }
      });
    };
    for_each_chunk(&ChunkGradients::first_pass, true);
    if (!gradients.needs_second_pass()) return;
    const Rows<float> sums = scratch.column_sums;
    if (chunks > 1) {
      add_rows(*target_, {sums[1], sums.stride, target_->lanes}, chunks - 1,
               sums.stride / target_->lanes, sums[0]);
    }
    for_each_chunk(&ChunkGradients::second_pass, false);
    if (of_x_.is_null()) return;
    of_x_.of_sample(index).zero({0, span.first});
    of_x_.of_sample(index).zero({span.first + span.count, call_->tokens});
  }

  void run_short(Range samples, const SampleScratch& scratch, const WeightSums& sums,
                 const ChunkGradients::Room& room) const {
    if (call_->tokens == 0) return;
    const ShortChunk chunk(*call_, samples);
    const Sample all =
        chunk.as_sample(chunk.read(x_, scratch.short_x), chunk.read(of_y_, scratch.short_of_y));
    const Rows<float> of_x =
        of_x_.is_null() ? Rows<float>{} : chunk.place_for(of_x_, scratch.short_of_x);
    LiveLanes live{};
    std::array<float, std::tuple_size_v<LiveLanes>> gains;
    gains.fill(1);
    for (size_t i = 0; i < samples.size(); ++i) {
      const size_t row = i * chunk.sample_lanes();
      const size_t tokens = chunk.live_tokens(i);
      std::fill_n(&live[row], tokens, static_cast<std::int32_t>(slots_of(samples.begin + i)));
      std::fill_n(&gains[row], tokens, form_->gain(tokens));
    }
    const Range rows{0, chunk.rows()};
    const Dropout dropout(*target_, all, rows);
    const GradientChunk both{
        all.x,
        all.y,
        {{of_x}, form_->channels},
        rows.size(),
        live.data(),
        std::find(live.begin(), live.begin() + rows.end, 0) != live.begin() + rows.end,
        &dropout,
        gains.data(),
        chunk.sample_lanes(),
        nullptr,
        call_->column_logsumexp,
        scratch.scores.place_of(rows, 0, {}),
        scratch.of_logits.place_of(rows, 0, {}),
        scratch.column_sums[0]};
    scratch.gradients.first_pass(both, sums, room);
    if (scratch.gradients.needs_second_pass()) scratch.gradients.second_pass(both, sums, room);
    if (!of_x_.is_null()) chunk.write(of_x_, of_x);
  }

  ChunkGradients gradients_;
  const Target* target_;
  const ExternalForm* form_;
  const extattn_call* call_;
  TokenArray x_;
  TokenArray of_y_;
  TokenArray of_x_;
  bool has_sample_weights_;
  bool are_short_;
  bool shares_samples_;
  GroupSums sums_;
  Team team_;
  Rows<std::byte> rooms_;    // for each worker
  Rows<std::byte> samples_;  // for each worker that has samples of its own
};

class BackwardEngine final : public Engine {
 public:
  BackwardEngine(const Cpu& cpu, const Form& form)
      : target_(cpu.target),
        form_(form),
        external_(form.external.value_or(ExternalForm{})),
        gradients_(cpu, external_) {}

  [[nodiscard]] Status check_limits(const extattn_call& call) const override {
    return check_on_host(call);
  }

  [[nodiscard]] size_t workspace_bytes(const extattn_call& call, const Team& team) const override {
    Arena arena;
    static_cast<void>(Backward(gradients_, *target_, form_, external_, call, team, arena));
    return arena.bytes();
  }

  Status run(const extattn_call& call, const float* /*residual*/, const Team& team) const override {
    Arena arena(call.workspace);
    Backward(gradients_, *target_, form_, external_, call, team, arena).run();
    return EXTATTN_OK;
  }

 private:
  const Target* target_;
  Form form_;
  ExternalForm external_;
  ChunkGradients gradients_;
};

}  // namespace

Status make_backward_engine(const Cpu& cpu, const Form& form, std::unique_ptr<Engine>& engine) {
  std::unique_ptr<BackwardEngine> made;
  EXTATTN_TRY(make_new(made, cpu, form));
  engine = std::move(made);
  return EXTATTN_OK;
}

}  // namespace extattn::runtime
