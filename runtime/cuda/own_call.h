#pragma once

#include "runtime/common/arrays.h"

namespace extattn::runtime::gpu {

// A call with its own copy of each struct that it points to, so that its arrays can be moved.
class OwnCall : public extattn_call {
 public:
  // `kept` are the weights of a call that brings none.
  OwnCall(const Form& form, const extattn_call& call, const extattn_weights* kept = nullptr)
      : extattn_call(call), form_(&form), arrays_(typed_arrays(call)) {
    if (typed != nullptr) typed = &arrays_;
    if (gradients != nullptr) gradients = &(gradients_ = *gradients);
    if (weights == nullptr) weights = kept;
    if (weights != nullptr) weights = &(weights_ = *weights);
  }
  OwnCall(const OwnCall&) = delete;
  OwnCall& operator=(const OwnCall&) = delete;

  static constexpr size_t kArrays = kCallArrays + kTrainingArrays + kWeightArrays;

  // Every array but the workspace. The visitor may change the pointer.
  template <typename Visit>
  void for_each(const Visit& visit) {
    for_each_but_weights(visit);
    if (weights != nullptr) for_each_weight(*form_, weights_, batch, visit);
  }

  // Leaves `count` samples, from the first that is named.
  void narrow_to(size_t first, size_t count) {
    const Strides x_steps = strides_of_x(*form_, *this);
    const Strides of_y_steps = strides_of(*this, form_->out_channels(), gradients_.y_strides);
    const extattn_typed inputs = typed_arrays(*this);
    const extattn_gradients whole = gradients_;
    // A dense array starts where the earlier samples' would end.
    batch = first;
    for_each_but_weights([](auto*& pointer, const Extent& extent) {
      if (pointer != nullptr) pointer += extent.count;
    });
    batch = count;
    const auto from_first = [&](const void* data, extattn_type type, const Strides& steps) {
      const std::ptrdiff_t bytes = type == EXTATTN_FLOAT32 ? 4 : 2;
      return static_cast<const void*>(static_cast<const std::byte*>(data) +
                                      (static_cast<std::ptrdiff_t>(first) * steps.sample * bytes));
    };
    arrays_.x = from_first(inputs.x, inputs.x_type, x_steps);
    if (typed == nullptr) x = static_cast<const float*>(arrays_.x);
    weights_ = weights_of_sample(*form_, weights_, first);
    if (gradients == nullptr) return;
    gradients_.y = from_first(whole.y, inputs.y_type, of_y_steps);
    gradients_.key_bias = whole.key_bias;
    gradients_.value_bias = whole.value_bias;
    if (weights_.memories_per_sample != 0) return;
    gradients_.mk = whole.mk;
    gradients_.mv = whole.mv;
  }

 private:
  template <typename Visit>
  void for_each_but_weights(const Visit& visit) {
    for_each_array(*form_, *this, visit);
    for_each_training_array(*form_, *this, arrays_, gradients_, visit);
  }

  const Form* form_;
  extattn_typed arrays_;
  extattn_gradients gradients_{};
  extattn_weights weights_{};
};

}  // namespace extattn::runtime::gpu
