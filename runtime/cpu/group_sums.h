// The weights' gradients, as each of several groups of tokens adds up its own part. The groups
// depend only on the call's shape and are added in order, so the threads cannot change a bit.
#pragma once

#include <algorithm>

#include "runtime/common/view.h"
#include "runtime/cpu/chunk_gradients.h"

namespace extattn::runtime {

class GroupSums {
 public:
  enum class Of : std::uint8_t { memories, biases };

  GroupSums(const Target& target, const ExternalForm& form, const extattn_gradients& wanted,
            size_t groups, Arena& arena)
      : target_(&target), form_(&form), wanted_(&wanted), groups_(groups) {
    const size_t slots = form.memory_slots();
    const auto place = [&](const float* gradient, size_t floats) {
      const Part part{floats_, gradient != nullptr ? round_up(floats, kTokenGroup) : 0};
      floats_ += part.stride * form.memories();
      return part;
    };
    mk_ = place(wanted.mk, slots * form.inputs());
    mv_ = place(wanted.mv, slots * form.outputs());
    key_bias_ = place(wanted.key_bias, slots);
    value_bias_ = place(wanted.value_bias, form.outputs());
    all_ = arena.take(groups, floats_);
  }

  [[nodiscard]] WeightSums operator[](size_t group) const {
    const auto rows = [&](const Part& part) {
      return Rows<float>{part.stride > 0 ? all_[group] + part.first : nullptr, part.stride};
    };
    return {rows(mk_), rows(mv_), rows(key_bias_), rows(value_bias_)};
  }

  void clear(size_t group) const { std::fill_n(all_[group], floats_, 0.0F); }

  // Writes what some groups have summed, and spoils the first one's. The memories' gradients go to
  // those of `sample`.
  void write(Of which, Range groups, size_t sample, const Team& team) const {
    const ExternalForm& form = *form_;
    const size_t lanes = target_->lanes;
    const Range floats =
        which == Of::memories ? Range{0, key_bias_.first} : Range{key_bias_.first, floats_};
    float* const total = all_[groups.begin] + floats.begin;
    // Adding a float takes as long as about eight multiply-adds.
    team.for_work(8 * floats.size() * (groups.size() - 1))
        .parallel_for(floats.size(), kTokenGroup, [&](size_t, Range part) {
          part.in_steps(kFewFloats, [&](Range some) {
            for (size_t group = 1; group < groups.size(); ++group) {
              add_rows(*target_, {total + (group * floats_) + some.begin, 0, lanes}, 1,
                       some.size() / lanes, total + some.begin);
            }
          });
        });
    const WeightSums sums = (*this)[groups.begin];
    const size_t slots = form.memory_slots();
    for (size_t memory = 0; memory < form.memories(); ++memory) {
      const auto copy = [&](Rows<float> from, float* to, size_t first, size_t count) {
        if (to != nullptr) std::copy_n(from[memory], count, to + first + (memory * count));
      };
      if (which == Of::biases) {
        copy(sums.key_bias, wanted_->key_bias, 0, slots);
        copy(sums.value_bias, wanted_->value_bias, 0, form.outputs());
        continue;
      }
      copy(sums.mk, wanted_->mk, sample * form.key_floats(), slots * form.inputs());
      if (wanted_->mv == nullptr) continue;
      const Rows<float> mv{wanted_->mv + (sample * form.value_floats()), slots};
      target_->transpose(view(Rows<float>{sums.mv[memory], form.outputs()}, form.outputs(), slots),
                         view(mv.from(memory * form.outputs()), slots, form.outputs()));
    }
  }

  // For each sample's own memories: writes their gradients, and starts them again from zero.
  void hand_over(Range groups, size_t sample, const Team& team) const {
    write(Of::memories, groups, sample, team);
    for (size_t group = groups.begin; group < groups.end; ++group)
      std::fill_n(all_[group], key_bias_.first, 0.0F);
  }

  [[nodiscard]] Range groups() const { return {0, groups_}; }

 private:
  struct Part {
    size_t first;
    size_t stride;  // from one memory to the next, or 0 if it is not wanted
  };

  const Target* target_;
  const ExternalForm* form_;
  const extattn_gradients* wanted_;
  size_t groups_;
  size_t floats_ = 0;  // of a group
  Part mk_{};
  Part mv_{};
  Part key_bias_{};
  Part value_bias_{};
  Rows<float> all_;
};

}  // namespace extattn::runtime
