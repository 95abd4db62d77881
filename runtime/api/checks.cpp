#include "runtime/api/checks.h"

#include <array>
#include <cinttypes>
#include <cmath>
#include <cstring>
#include <span>
#include <utility>

#include "runtime/common/arrays.h"
#include "runtime/common/call_options.h"

namespace extattn::runtime {
namespace {

struct Region {
  Extent extent;
  std::uintptr_t start;
  size_t bytes;

  [[nodiscard]] bool overlaps(const Region& other) const {
    return start - other.start < other.bytes || other.start - start < bytes;
  }
};

// The arrays that are there, once each pointer has been checked.
class Regions {
 public:
  template <typename T>
  void add(T* pointer, const Extent& extent) {
    if (status_ != EXTATTN_OK || extent.count == 0) return;
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    if (pointer == nullptr) {
      if (extent.is_required()) status_ = check_not_null(extent.name, pointer);
    } else if (address % alignof(T) != 0) {
      status_ = fail(EXTATTN_INVALID_ARGUMENT, "%s is not aligned for its %zu-byte elements",
                     extent.name, sizeof(T));
    } else {
      regions_[count_++] = {extent, address - (extent.before * sizeof(T)),
                            saturating_multiply(extent.count, sizeof(T))};
    }
  }

  auto adder() {
    return [this](auto* pointer, const Extent& extent) { add(pointer, extent); };
  }

  [[nodiscard]] Status status() const { return status_; }

  [[nodiscard]] Status check_outputs_apart() const {
    for (size_t last = 1; last < count_; ++last) {
      const Region& later = regions_[last];
      for (const Region& earlier : std::span(regions_.data(), last)) {
        const auto [output, other] =
            later.extent.is_written() ? std::pair(&later, &earlier) : std::pair(&earlier, &later);
        if (output->extent.is_written() && output->overlaps(*other)) {
          return fail(EXTATTN_INVALID_ARGUMENT, "%s must not overlap %s", output->extent.name,
                      other->extent.name);
        }
      }
    }
    return EXTATTN_OK;
  }

 private:
  std::array<Region, kWeightArrays + kCallArrays + kTrainingArrays + 1>
      regions_;  // and the workspace
  size_t count_ = 0;
  Status status_ = EXTATTN_OK;
};

Status check_only_for_external(const Form& form, const char* name, bool is_given) {
  if (is_given && form.self) {
    return fail(EXTATTN_INVALID_ARGUMENT,
                "%s is for External Attention alone, not self-attention or the hybrid block", name);
  }
  return EXTATTN_OK;
}

Status check_has_slots(const Form& form, const char* name, bool is_given) {
  if (is_given && !form.external) {
    return fail(EXTATTN_INVALID_ARGUMENT, "%s is not for self-attention, which has no slots", name);
  }
  return EXTATTN_OK;
}

Status check_grid(const Form& form, const extattn_call& call) {
  if (call.mask != nullptr) {
    return fail(EXTATTN_INVALID_ARGUMENT,
                "a low-pass over a grid takes no mask: the live tokens alone would form no grid");
  }
  if (call.tokens != form.grid_height * form.grid_width) {
    return fail(EXTATTN_INVALID_ARGUMENT, "a grid of %zu x %zu needs %zu tokens, not %zu",
                form.grid_height, form.grid_width, form.grid_height * form.grid_width, call.tokens);
  }
  return EXTATTN_OK;
}

Status check_scale(const char* name, float step, int zero, int bits) {
  if (!std::isnormal(step) || step < 0) {
    return fail(EXTATTN_INVALID_ARGUMENT, "%s_step must be finite and above 0, not %g", name, step);
  }
  if (zero < 0 || zero >= 1 << bits) {
    return fail(EXTATTN_INVALID_ARGUMENT, "%s_zero must be from 0 to %d, not %d", name,
                (1 << bits) - 1, zero);
  }
  return EXTATTN_OK;
}

Status check_quantised(const extattn_call& call) {
  const extattn_quantised& arrays = *call.quantised;
  if (call.x != nullptr || call.y != nullptr) {
    return fail(EXTATTN_INVALID_ARGUMENT, "x and y must be NULL where quantised is given");
  }
  if (arrays.y_bits != 8 && arrays.y_bits != 16) {
    return fail(EXTATTN_INVALID_ARGUMENT, "y_bits must be 8 or 16, not %d", arrays.y_bits);
  }
  EXTATTN_TRY(check_scale("x", arrays.x_step, arrays.x_zero, 8));
  return check_scale("y", arrays.y_step, arrays.y_zero, arrays.y_bits);
}

Status check_typed(const extattn_call& call) {
  if (call.x != nullptr || call.y != nullptr || call.quantised != nullptr)
    return fail(EXTATTN_INVALID_ARGUMENT, "x, y and quantised must be NULL where typed is given");
  for (const extattn_type* type : {&call.typed->x_type, &call.typed->y_type}) {
    // C may have put any integer there.
    int number = 0;
    std::memcpy(&number, type, sizeof(number));
    if (number < 0 || number > EXTATTN_FLOAT16)
      return fail(EXTATTN_INVALID_ARGUMENT, "%d is not an extattn_type", number);
  }
  return EXTATTN_OK;
}

Status check_split(const Form& form, extattn_call call) {
  if (!form.external || !form.self)
    return fail(EXTATTN_INVALID_ARGUMENT, "high_pass is for the hybrid block alone");
  call.high_pass = nullptr;
  const bool has_more =
      first_option_of(call) != nullptr || first_training_option_of(call) != nullptr;
  if (has_more || call.typed != nullptr || call.weights != nullptr)
    return fail(EXTATTN_INVALID_ARGUMENT, "with high_pass, a call has only x, y and their sizes");
  return EXTATTN_OK;
}

Status check_training(const Form& form, const extattn_call& call) {
  if (call.high_pass != nullptr) return check_split(form, call);
  const char* const option = first_training_option_of(call);
  EXTATTN_TRY(check_only_for_external(form, option, option != nullptr));
  if (std::isnan(call.dropout) || call.dropout < 0 || call.dropout >= 1) {
    return fail(EXTATTN_INVALID_ARGUMENT, "dropout must be at least 0 and below 1, not %g",
                call.dropout);
  }
  if (call.gradients == nullptr) return EXTATTN_OK;
  if (call.attention != nullptr || call.used_slots != nullptr)
    return fail(EXTATTN_INVALID_ARGUMENT, "a backward pass has no attention and no used_slots");
  if (call.weights != nullptr && call.weights->gate_weight != nullptr &&
      call.active_slots == nullptr) {
    return fail(EXTATTN_INVALID_ARGUMENT,
                "with a gate, a backward pass needs the forward pass's used_slots as active_slots");
  }
  return EXTATTN_OK;
}

template <typename Visit>
void for_each_quantised_array(const Form& form, const extattn_call& call, const Visit& visit) {
  if (call.quantised == nullptr) return;
  visit(call.quantised->x, extent_of_x(form, call));
  if (call.quantised->y_bits == 8) {
    visit(static_cast<std::uint8_t*>(call.quantised->y), extent_of_y(form, call));
  } else {
    visit(static_cast<std::uint16_t*>(call.quantised->y), extent_of_y(form, call));
  }
}

Status check_active_slots(size_t slots, const extattn_call& call) {
  for (size_t sample = 0; sample < call.batch; ++sample) {
    const std::int64_t active = call.active_slots[sample];
    if (active < 1 || std::cmp_greater(active, slots)) {
      return fail(EXTATTN_INVALID_ARGUMENT, "active_slots[%zu] must be from 1 to %zu, not %" PRId64,
                  sample, slots, active);
    }
  }
  return EXTATTN_OK;
}

}  // namespace

Status fail_too_large(const extattn_call& call) {
  return fail(EXTATTN_UNSUPPORTED, "a batch of %zu with %zu tokens does not fit in memory",
              call.batch, call.tokens);
}

Status check_weights(const Form& form, const extattn_weights& weights) {
  EXTATTN_TRY(check_has_slots(form, "a gate", weights.gate_weight != nullptr));
  EXTATTN_TRY(
      check_only_for_external(form, "memories_per_sample", weights.memories_per_sample != 0));
  if (weights.gate_bias != nullptr && weights.gate_weight == nullptr) {
    return fail(EXTATTN_INVALID_ARGUMENT, "gate_bias was given, but gate_weight is NULL");
  }
  Regions regions;
  for_each_weight(form, weights, 1, regions.adder());
  return regions.status();
}

Status check_options(const Form& form, bool weights_per_call, const extattn_call& call) {
  if (call.tokens > kMaxTokens) {
    return fail(EXTATTN_UNSUPPORTED, "tokens must be at most %zu, not %zu", kMaxTokens,
                call.tokens);
  }
  if (call.quantised != nullptr) EXTATTN_TRY(check_quantised(call));
  if (call.typed != nullptr) EXTATTN_TRY(check_typed(call));
  EXTATTN_TRY(check_training(form, call));
  bool fits = true;
  const auto measure = [&](auto* pointer, const Extent& extent) {
    if (pointer != nullptr || extent.is_required()) {
      fits = fits && extent.count <= kMaxBytes / sizeof(*pointer);
    }
  };
  for_each_array(form, call, measure);
  for_each_quantised_array(form, call, measure);
  for_each_training_array(form, call, measure);
  if (!fits) return fail_too_large(call);
  if (call.high_pass == nullptr && weights_per_call != (call.weights != nullptr)) {
    return fail(EXTATTN_INVALID_ARGUMENT,
                weights_per_call
                    ? "weights is NULL, but the operator was made with weights_per_call"
                    : "weights was given, but the operator was not made with weights_per_call");
  }
  EXTATTN_TRY(check_only_for_external(form, "channels_first", call.channels_first != 0));
  EXTATTN_TRY(check_has_slots(form, "active_slots", call.active_slots != nullptr));
  EXTATTN_TRY(check_has_slots(form, "used_slots", call.used_slots != nullptr));
  EXTATTN_TRY(check_only_for_external(form, "attention", call.attention != nullptr));
  return form.over == LowPass::grid ? check_grid(form, call) : EXTATTN_OK;
}

Status check_arrays(const Form& form, const extattn_call& call, size_t workspace_bytes) {
  if (call.weights != nullptr) EXTATTN_TRY(check_weights(form, *call.weights));
  const size_t found = call.workspace != nullptr ? call.workspace_bytes : 0;
  Regions regions;
  for_each_array(form, call, regions.adder());
  for_each_quantised_array(form, call, regions.adder());
  for_each_training_array(form, call, regions.adder());
  if (call.weights != nullptr) for_each_weight(form, *call.weights, call.batch, regions.adder());
  regions.add(static_cast<std::byte*>(call.workspace),
              {"the workspace", Use::optional_output, workspace_bytes});
  EXTATTN_TRY(regions.status());
  if (found < workspace_bytes) {
    return fail(EXTATTN_INVALID_ARGUMENT, "the workspace must hold %zu bytes, not %zu",
                workspace_bytes, found);
  }
  EXTATTN_TRY(regions.check_outputs_apart());
  if (form.external && call.active_slots != nullptr && call.on_device == 0) {
    return check_active_slots(form.external->slots, call);
  }
  return EXTATTN_OK;
}

}  // namespace extattn::runtime
