// Cuts a batch into launches, and brings arrays to the GPU where the caller has not.
#include "runtime/common/engine.h"

#include <algorithm>
#include <array>
#include <type_traits>

#include "runtime/cuda/external_attention.h"
#include "runtime/cuda/hybrid_attention.h"
#include "runtime/cuda/self_attention.h"
#include "runtime/cuda/tiles.h"

namespace extattn::runtime::gpu {
namespace {

// Kernels index with 32 bits, and a block may reach a little past an array's last element.
constexpr size_t kMaxElements = size_t{1} << 30;
constexpr size_t kMaxGridSide = 65535;

// More scratch than this makes a launch no faster.
constexpr size_t kScratchFloats = size_t{1} << 27;

size_t magnitude(std::ptrdiff_t stride) {
  return stride < 0 ? 0 - static_cast<size_t>(stride) : static_cast<size_t>(stride);
}

// Gives each array that a visitor meets a place in an arena on the GPU, and copies inputs there.
auto mover(Queue& queue, Arena& arena) {
  return [&]<typename T>(T*& pointer, const Extent& extent) {
    if (pointer == nullptr) return;
    auto* const place = arena.take<std::remove_const_t<T>>(1, extent.count).data;
    if (place == nullptr) return;
    if (!extent.is_written() && extent.count > 0 && queue.status == EXTATTN_OK) {
      queue.status = queue.device->copy(place, pointer - extent.before, extent.count * sizeof(T),
                                        queue.stream);
    }
    pointer = place + extent.before;
  };
}

class GpuEngine final : public Engine {
 public:
  GpuEngine(Device& device, const Form& form) : device_(&device), form_(form), memory_(device) {}

  Status keep(const extattn_weights& weights) {
    weights_ = weights;
    Queue queue{device_};
    EXTATTN_TRY(allocate_for(
        memory_, [&](Arena& arena) { for_each_weight(form_, weights_, 1, mover(queue, arena)); }));
    return queue.status;
  }

  [[nodiscard]] Status check_limits(const extattn_call& call) const override {
    if (sample_elements(call) > kMaxElements) {
      return fail(EXTATTN_UNSUPPORTED,
                  "on a GPU, each array of one sample must span at most %zu elements, not %zu",
                  kMaxElements, sample_elements(call));
    }
    return EXTATTN_OK;
  }

  [[nodiscard]] size_t workspace_bytes(const extattn_call& call,
                                       const Team& /*team*/) const override {
    return call.on_device != 0 ? scratch_bytes(call) : 0;
  }

  Status run(const extattn_call& call, const float* residual, const Team& /*team*/) const override {
    EXTATTN_TRY(memory_.check());
    if (call.on_device == 0) return run_copies(call);
    EXTATTN_TRY(device_->activate());
    Queue queue{device_, call.stream};
    const auto check_resident = [&](const void* pointer, const Extent& extent) {
      if (pointer != nullptr && extent.count > 0 && queue.status == EXTATTN_OK) {
        queue.status = device_->check_resident(extent.name, pointer);
      }
    };
    for_each_array(form_, call, check_resident);
    if (call.weights != nullptr) for_each_weight(form_, *call.weights, call.batch, check_resident);
    check_resident(call.workspace, {"the workspace", Use::output, 1});
    launch_all(call, residual, queue);
    return queue.status;
  }

 private:
  [[nodiscard]] size_t scratch_floats(size_t tokens) const {
    return std::max(form_.external ? ExternalAttention::logit_floats(*form_.external, tokens) : 0,
                    form_.self ? SelfAttention::scratch_floats(*form_.self, tokens) : 0);
  }

  // Of the largest array.
  [[nodiscard]] size_t sample_elements(extattn_call call) const {
    call.batch = 1;
    size_t most = scratch_floats(call.tokens);
    const auto measure = [&](const void*, const Extent& extent) {
      most = std::max(most, extent.count);
    };
    for_each_array(form_, call, measure);
    for_each_weight(form_, weights_, 1, measure);
    return most;
  }

  [[nodiscard]] size_t samples_in_a_launch(const extattn_call& call) const {
    const size_t apart =
        std::max(sample_elements(call), magnitude(strides_of_x(form_, call).sample));
    const size_t most =
        std::min({kMaxGridSide, kMaxElements / apart,
                  kScratchFloats / std::max<size_t>(scratch_floats(call.tokens), 1)});
    return divide_up(call.batch, divide_up(call.batch, std::max<size_t>(most, 1)));
  }

  [[nodiscard]] size_t scratch_bytes(const extattn_call& call) const {
    extattn_call part = call;
    part.batch = samples_in_a_launch(call);
    Arena arena;
    launch(part, strides_of_x(form_, call), nullptr, arena, nullptr);
    return arena.bytes();
  }

  void launch(const extattn_call& call, const Strides& x_strides, const float* residual,
              Arena& arena, Queue* queue) const {
    // With no tokens, all that is left is to say which slots were used.
    if (form_.self && call.tokens > 0) {
      run_hybrid(*device_, form_, call, x_strides, residual, arena, queue);
    } else if (form_.external) {
      const ExternalAttention external(*device_, *form_.external, call, x_strides, arena);
      if (queue != nullptr) external.run(*queue);
    }
  }

  void launch_all(const extattn_call& call, const float* residual, Queue& queue) const {
    const Strides x_strides = strides_of_x(form_, call);
    Range{0, call.batch}.in_steps(samples_in_a_launch(call), [&](Range samples) {
      // Each array starts where the earlier samples' would end.
      extattn_call part = call;
      part.batch = samples.begin;
      for_each_array(form_, part, [](auto*& pointer, const Extent& extent) {
        if (pointer != nullptr) pointer += extent.count;
      });
      part.x = call.x + (static_cast<std::ptrdiff_t>(samples.begin) * x_strides.sample);
      part.batch = samples.size();
      const extattn_weights weights = weights_of_sample(
          form_, call.weights != nullptr ? *call.weights : weights_, samples.begin);
      part.weights = &weights;
      Arena arena(call.workspace);
      launch(part, x_strides, residual != nullptr ? residual + (part.y - call.y) : nullptr, arena,
             &queue);
    });
  }

  [[nodiscard]] Status run_copies(const extattn_call& call) const {
    Queue queue{device_, call.stream};
    extattn_call copy = call;
    extattn_weights weights = call.weights != nullptr ? *call.weights : extattn_weights{};
    if (call.weights != nullptr) copy.weights = &weights;
    DeviceMemory memory(*device_);
    EXTATTN_TRY(allocate_for(memory, [&](Arena& arena) {
      for_each_array(form_, copy, mover(queue, arena));
      for_each_weight(form_, weights, call.batch, mover(queue, arena));
      copy.workspace = arena.take<std::byte>(1, scratch_bytes(call)).data;
    }));
    launch_all(copy, nullptr, queue);

    std::array<const void*, kCallArrays> results{};
    size_t index = 0;
    for_each_array(form_, copy,
                   [&](const void* pointer, const Extent&) { results[index++] = pointer; });
    index = 0;
    for_each_array(form_, call, [&]<typename T>(T* pointer, const Extent& extent) {
      const void* const result = results[index++];
      if constexpr (!std::is_const_v<T>) {
        if (pointer == nullptr || extent.count == 0 || queue.status != EXTATTN_OK) return;
        queue.status = device_->copy(pointer, result, extent.count * sizeof(T), call.stream);
      }
    });
    return queue.status;
  }

  Device* device_;
  Form form_;
  extattn_weights weights_{};
  DeviceMemory memory_;
};

}  // namespace

Status make_engine(Device& device, const Form& form, const extattn_weights* weights,
                   std::unique_ptr<Engine>& engine) {
  if (form.external && form.external->slots > kMostGpuSlots) {
    return fail(EXTATTN_UNSUPPORTED, "on a GPU, slots must be at most %d, not %zu", kMostGpuSlots,
                form.external->slots);
  }
  const Kernels& kernels = device.kernels();
  if (form.external)
    EXTATTN_TRY(check_a_tile_fits(device, kernels.attention_tiles, form.external->slots));
  if (form.self) EXTATTN_TRY(check_a_tile_fits(device, kernels.layer_tiles, 1));
  const size_t heads =
      std::max(form.external ? form.external->heads : 1, form.self ? form.self->heads : 1);
  if (heads > kMaxGridSide) {
    return fail(EXTATTN_UNSUPPORTED, "on a GPU, heads must be at most %zu, not %zu", kMaxGridSide,
                heads);
  }
  std::unique_ptr<GpuEngine> made;
  EXTATTN_TRY(make_new(made, device, form));
  if (weights != nullptr) EXTATTN_TRY(made->keep(*weights));
  engine = std::move(made);
  return EXTATTN_OK;
}

}  // namespace extattn::runtime::gpu
