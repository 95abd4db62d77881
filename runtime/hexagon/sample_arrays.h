#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/common/arrays.h"
#include "runtime/hexagon/job.h"

namespace extattn::runtime::fixed {

// A sample's live tokens in the caller's x and y, whether those are floats or quantised.
class SampleArrays final : public Source, public Sink {
 public:
  // `places` has room for each token, if there is a mask.
  SampleArrays(const Form& form, const extattn_call& call, size_t index, std::uint32_t* places);

  [[nodiscard]] size_t live_tokens() const { return count_; }

  void load(Range tokens, Range channels, const Matrix& to, const WorkerScratch& scratch) const;
  Operands project(const Layer& layer, Operands operands, Range tokens, Range channels,
                   const Matrix& y, const WorkerScratch& scratch) const override;
  void put(const Matrix& result, Range tokens, Range channels,
           const WorkerScratch& scratch) override;

  // Writes zeros for the padding. Integers cannot carry a NaN, so it also stands in for that.
  void finish() const;

 private:
  template <typename Visit>
  void for_each_run(Range tokens, const Visit& visit) const;
  template <typename From, typename To>
  void gather(const From* x, Range tokens, Range channels, Rows<To> to) const;
  template <typename From, typename To>
  void scatter(Rows<From> from, Range tokens, Range channels, To* y) const;
  template <typename T>
  void fill(T* y, T live, T padding, bool fills_live) const;

  void note_any_nan(const Matrix& matrix, size_t rows) const;

  const extattn_call* call_;
  size_t index_;
  Strides strides_;
  size_t out_channels_;
  const std::uint32_t* places_ = nullptr;
  size_t count_;
  mutable std::atomic<bool> is_spoilt_ = false;
};

}  // namespace extattn::runtime::fixed
