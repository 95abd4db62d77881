// The one list of the arrays that weights and calls point to, for whatever checks or copies them.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "runtime/common/form.h"

namespace extattn::runtime {

enum class Use : std::uint8_t { optional_input, input, optional_output, output };

// An array reaches from `before` elements ahead of its pointer, for `count` elements.
struct Extent {
  const char* name;
  Use use;
  size_t count;
  size_t before = 0;

  [[nodiscard]] bool is_written() const { return use >= Use::optional_output; }
  [[nodiscard]] bool is_required() const {
    return count > 0 && (use == Use::input || use == Use::output);
  }
};

// The floats between x's samples, tokens and channels.
struct Strides {
  std::ptrdiff_t sample;
  std::ptrdiff_t token;
  std::ptrdiff_t channel;

  bool operator==(const Strides&) const = default;
};

inline Strides dense_strides(const extattn_call& call, size_t channels) {
  const auto tokens = static_cast<std::ptrdiff_t>(call.tokens);
  const auto width = static_cast<std::ptrdiff_t>(channels);
  return call.channels_first != 0 ? Strides{tokens * width, 1, tokens}
                                  : Strides{tokens * width, width, 1};
}

// An axis of one element may come with any stride, so it gets the dense one.
inline Strides strides_of(const extattn_call& call, size_t channels, const std::ptrdiff_t* given) {
  const Strides dense = dense_strides(call, channels);
  if (given == nullptr) return dense;
  return {call.batch > 1 ? given[0] : dense.sample, call.tokens > 1 ? given[1] : dense.token,
          channels > 1 ? given[2] : dense.channel};
}

inline Strides strides_of_x(const Form& form, const extattn_call& call) {
  return strides_of(call, form.channels(), call.x_strides);
}

inline Extent extent_of_input(const char* name, const extattn_call& call, size_t channels,
                              const std::ptrdiff_t* given_strides) {
  if (call.batch == 0 || call.tokens == 0) return {name, Use::input, 0};
  const Strides strides = strides_of(call, channels, given_strides);
  Extent extent{name, Use::input, 1};
  for (const auto& [count, stride] :
       {std::pair(call.batch, strides.sample), std::pair(call.tokens, strides.token),
        std::pair(channels, strides.channel)}) {
    const auto step = static_cast<size_t>(stride);
    const size_t reach = saturating_multiply(count - 1, stride < 0 ? 0 - step : step);
    extent.count = saturating_add(extent.count, reach);
    if (stride < 0) extent.before += reach;
  }
  return extent;
}

inline Extent extent_of_x(const Form& form, const extattn_call& call) {
  return extent_of_input("x", call, form.channels(), call.x_strides);
}

// x and y, whichever way the call gives them.
inline extattn_typed typed_arrays(const extattn_call& call) {
  return call.typed != nullptr ? *call.typed : extattn_typed{.x = call.x, .y = call.y};
}

inline Extent extent_of_y(const Form& form, const extattn_call& call) {
  return {"y", Use::output,
          saturating_multiply(saturating_multiply(call.batch, call.tokens), form.out_channels())};
}

inline bool is_live(const extattn_call& call, size_t sample, size_t token) {
  return call.mask == nullptr || call.mask[(sample * call.tokens) + token] != 0;
}

// Writes the indices of a sample's live tokens, and returns their count. There is a mask.
inline size_t list_live_tokens(const extattn_call& call, size_t sample, std::uint32_t* places) {
  const std::uint8_t* const mask = call.mask + (sample * call.tokens);
  size_t count = 0;
  for (size_t token = 0; token < call.tokens; ++token) {
    places[count] = static_cast<std::uint32_t>(token);
    count += mask[token] != 0 ? 1 : 0;
  }
  return count;
}

inline extattn_weights weights_of_sample(const Form& form, extattn_weights weights, size_t sample) {
  if (weights.memories_per_sample != 0 && form.external) {
    weights.mk += sample * form.external->key_floats();
    weights.mv += sample * form.external->value_floats();
  }
  return weights;
}

inline constexpr size_t kWeightArrays = 10;
inline constexpr size_t kCallArrays = 7;

// Each of these calls visit(pointer, Extent), and the visitor may change the pointer.

template <typename Weights, typename Visit>
void for_each_weight(const ExternalForm& form, Weights& weights, size_t batch, const Visit& visit) {
  const size_t pairs = weights.memories_per_sample != 0 ? batch : 1;
  visit(weights.mk, {"mk", Use::input, saturating_multiply(pairs, form.key_floats())});
  visit(weights.mv, {"mv", Use::input, saturating_multiply(pairs, form.value_floats())});
  visit(weights.key_bias, {"key_bias", Use::optional_input, form.memories() * form.memory_slots()});
  visit(weights.value_bias, {"value_bias", Use::optional_input, form.memories() * form.outputs()});
  visit(weights.gate_weight, {"gate_weight", Use::optional_input, form.channels});
  visit(weights.gate_bias, {"gate_bias", Use::optional_input, 1});
}

template <typename Weights, typename Visit>
void for_each_weight(const Form& form, Weights& weights, size_t batch, const Visit& visit) {
  if (form.external) for_each_weight(*form.external, weights, batch, visit);
  if (!form.self) return;
  const size_t channels = form.channels();
  visit(weights.qkv, {"qkv", Use::input, 3 * channels * channels});
  visit(weights.out, {"out", Use::input, channels * channels});
  visit(weights.qkv_bias, {"qkv_bias", Use::optional_input, 3 * channels});
  visit(weights.out_bias, {"out_bias", Use::optional_input, channels});
}

// Those that every target knows, but for the weights and the workspace.
template <typename Call, typename Visit>
void for_each_array(const Form& form, Call& call, const Visit& visit) {
  const size_t tokens = saturating_multiply(call.batch, call.tokens);
  const size_t slots = form.external ? form.external->all_slots() : 0;
  if (call.quantised == nullptr && call.typed == nullptr) {
    visit(call.x, extent_of_x(form, call));
    if (call.gradients == nullptr) visit(call.y, extent_of_y(form, call));
  }
  visit(call.mask, {"mask", Use::optional_input, tokens});
  visit(call.active_slots, {"active_slots", Use::optional_input, call.batch});
  visit(call.used_slots, {"used_slots", Use::optional_output, call.batch});
  visit(call.high_pass, {"high_pass", Use::optional_output, extent_of_y(form, call).count});
  visit(call.attention, {"attention", Use::optional_output, saturating_multiply(tokens, slots)});
}

inline constexpr size_t kTrainingArrays = 7;

// Visits an untyped pointer as one to floats or to their halves.
template <typename Pointer, typename Visit>
void visit_as(extattn_type type, Pointer& data, const Extent& extent, const Visit& visit) {
  const auto as = [&]<typename T>(T /*element*/) {
    constexpr bool is_input = std::is_const_v<std::remove_pointer_t<Pointer>>;
    auto* elements = static_cast<std::conditional_t<is_input, const T, T>*>(data);
    visit(elements, extent);
    data = elements;
  };
  type == EXTATTN_FLOAT32 ? as(float{}) : as(std::uint16_t{});
}

// Typed arrays, and those of training. `arrays` and `of` stand for the call's own.
template <typename Call, typename Visit>
void for_each_training_array(const Form& form, Call& call, extattn_typed& arrays,
                             extattn_gradients& of, const Visit& visit) {
  const bool is_backward = call.gradients != nullptr;
  if (call.typed != nullptr) {
    visit_as(arrays.x_type, arrays.x, extent_of_x(form, call), visit);
    if (!is_backward) visit_as(arrays.y_type, arrays.y, extent_of_y(form, call), visit);
  }
  if (!form.external) return;
  const ExternalForm& external = *form.external;
  visit(call.column_logsumexp,
        {"column_logsumexp", is_backward ? Use::input : Use::optional_output,
         call.tokens > 0 ? saturating_multiply(call.batch, external.all_slots()) : 0});
  if (!is_backward) return;
  visit_as(arrays.y_type, of.y,
           extent_of_input("the gradient of y", call, external.out_channels, of.y_strides), visit);
  visit_as(arrays.x_type, of.x,
           {"the gradient of x", Use::optional_output,
            saturating_multiply(saturating_multiply(call.batch, call.tokens), external.channels)},
           visit);
  // The gradients come in the order of their weights.
  const std::array gradients{&of.mk, &of.mv, &of.key_bias, &of.value_bias};
  const extattn_weights like = call.weights != nullptr ? *call.weights : extattn_weights{};
  size_t index = 0;
  for_each_weight(external, like, call.batch, [&](const float*, const Extent& extent) {
    if (index < gradients.size())
      visit(*gradients[index++], {"a weight's gradient", Use::optional_output, extent.count});
  });
}

template <typename Visit>
void for_each_training_array(const Form& form, const extattn_call& call, const Visit& visit) {
  extattn_typed arrays = typed_arrays(call);
  extattn_gradients of = call.gradients != nullptr ? *call.gradients : extattn_gradients{};
  for_each_training_array(form, call, arrays, of, visit);
}

}  // namespace extattn::runtime
