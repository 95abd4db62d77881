#pragma once

#include "runtime/common/form.h"
#include "runtime/cpu/blocks.h"
#include "runtime/threads/team.h"

namespace extattn::runtime {

// Keeps each chunk's scores between the passes. Where they fit, they wait in the chunk's own rows
// of y, so the workspace stays small and the second pass writes to lines that it has just read.
class ScoreStore {
 public:
  ScoreStore() = default;

  // y may be borrowed if it is tokens-first and holds nothing yet. A sample has up to `tokens`, in
  // up to `chunks`.
  ScoreStore(Arena& arena, const ExternalForm& form, size_t lanes, size_t most_chunk_tokens,
             size_t tokens, size_t chunks, size_t workers, bool may_borrow_y)
      : slots_(form.all_slots()),
        padding_(form.slots % lanes != 0 ? lanes * lanes : 0),
        must_copy_(form.memory_slots() != slots_),
        borrows_y_(may_borrow_y &&
                   floats_for(kTokenGroup) + (kCacheLine / sizeof(float)) <=
                       kTokenGroup * form.out_channels &&
                   (!must_copy_ || tokens * slots_ >= kLeastCopiedFloats)),
        own_(arena
                 .take(1, borrows_y_ ? floats_for(most_chunk_tokens)
                                     : floats_for(tokens) + (chunks * padding_))
                 .data),
        copies_(arena.take_for_each(borrows_y_ && must_copy_ ? workers : 0,
                                    floats_for(most_chunk_tokens))) {}

  // Only a sample's last chunk can end in a part of a group.
  [[nodiscard]] float* place_of(Range chunk, size_t index, Rows<float> y) const {
    if (!borrows_y_) return own_ + (chunk.begin * slots_) + (index * padding_);
    return chunk.size() % kTokenGroup != 0 ? own_ : Arena(y[chunk.begin]).take(1, 1).data;
  }

  // The same, for a worker that is about to write the chunk's rows of y.
  [[nodiscard]] float* take_back(Range chunk, size_t index, Rows<float> y, size_t worker) const {
    float* const scores = place_of(chunk, index, y);
    if (!borrows_y_ || !must_copy_) return scores;
    std::copy_n(scores, floats_for(chunk.size()), copies_[worker]);
    return copies_[worker];
  }

 private:
  // Fewer scores than this take little room.
  static constexpr size_t kLeastCopiedFloats = size_t{1} << 20;

  [[nodiscard]] size_t floats_for(size_t tokens) const {
    return saturating_add(saturating_multiply(round_up(tokens, kTokenGroup), slots_), padding_);
  }

  size_t slots_ = 0;
  size_t padding_ = 0;      // for kernels to read on to a whole vector's worth of rows
  bool must_copy_ = false;  // since one head's results would land on the next head's scores
  bool borrows_y_ = false;
  float* own_ = nullptr;
  Rows<float> copies_;
};

}  // namespace extattn::runtime
