// Cuts a batch into launches, and brings arrays to the GPU where the caller has not.
#include "runtime/common/engine.h"

#include <algorithm>
#include <array>
#include <type_traits>

#include "runtime/cuda/backward.h"
#include "runtime/cuda/external_attention.h"
#include "runtime/cuda/hybrid_attention.h"
#include "runtime/cuda/own_call.h"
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
    return call.on_device != 0 && call.high_pass == nullptr ? scratch_bytes(call) : 0;
  }

  // A generated operator has none of training's kernels.
  [[nodiscard]] bool serves_training() const override {
    return device_->kernels().add_rows != nullptr;
  }

  [[nodiscard]] const Engine* backward() const override {
    return memory_.data() == nullptr ? this : nullptr;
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
    OwnCall(form_, call).for_each(check_resident);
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
  [[nodiscard]] size_t sample_elements(const extattn_call& call) const {
    OwnCall one(form_, call, &weights_);
    one.batch = 1;
    size_t most = scratch_floats(call.tokens);
    one.for_each([&](const void*, const Extent& extent) { most = std::max(most, extent.count); });
    return most;
  }

  [[nodiscard]] size_t samples_in_a_launch(const extattn_call& call) const {
    size_t apart = std::max(sample_elements(call), magnitude(strides_of_x(form_, call).sample));
    size_t grid_side = kMaxGridSide;
    if (call.gradients != nullptr && form_.external) {
      const Strides of_y = strides_of(call, form_.out_channels(), call.gradients->y_strides);
      apart = std::max(apart, magnitude(of_y.sample));
      grid_side /= form_.external->memories();
    }
    const size_t most =
        std::min({grid_side, kMaxElements / apart,
                  kScratchFloats / std::max<size_t>(scratch_floats(call.tokens), 1)});
    const size_t launches = divide_up(call.batch, std::max<size_t>(most, 1));
    return divide_up(call.batch, std::max<size_t>(launches, 1));
  }

  [[nodiscard]] size_t scratch_bytes(const extattn_call& call) const {
    extattn_call part = call;
    part.batch = samples_in_a_launch(call);
    Arena arena;
    launch(part, 0, nullptr, arena, nullptr);
    return arena.bytes();
  }

  // The call is the part of a batch that starts at sample `first`.
  void launch(const extattn_call& call, size_t first, const float* residual, Arena& arena,
              Queue* queue) const {
    // With no tokens, all that is left is to say which slots were used.
    if (form_.self && call.tokens > 0) {
      run_hybrid(*device_, form_, call, residual, arena, queue);
    } else if (form_.external && call.gradients != nullptr) {
      const Backward backward(*device_, *form_.external, call, first, arena);
      if (queue != nullptr) backward.run(*queue);
    } else if (form_.external) {
      const ExternalAttention external(*device_, *form_.external, call, first, arena);
      if (queue != nullptr) external.run(*queue);
    }
  }

  // An empty batch still has gradients.
  void launch_all(const extattn_call& call, const float* residual, Queue& queue) const {
    const size_t step = samples_in_a_launch(call);
    for (size_t first = 0; first == 0 || first < call.batch; first += std::max<size_t>(step, 1)) {
      OwnCall part(form_, call, &weights_);
      part.narrow_to(first, std::min(step, call.batch - first));
      Arena arena(call.workspace);
      launch(part, first, residual != nullptr ? residual + (part.y - call.y) : nullptr, arena,
             &queue);
    }
  }

  [[nodiscard]] Status run_copies(const extattn_call& call) const {
    Queue queue{device_, call.stream};
    OwnCall copy(form_, call);
    DeviceMemory memory(*device_);
    EXTATTN_TRY(allocate_for(memory, [&](Arena& arena) {
      copy.for_each(mover(queue, arena));
      copy.workspace = arena.take<std::byte>(1, scratch_bytes(call)).data;
    }));
    launch_all(copy, nullptr, queue);

    std::array<const void*, OwnCall::kArrays> results{};
    size_t index = 0;
    copy.for_each([&](const void* pointer, const Extent&) { results[index++] = pointer; });
    index = 0;
    OwnCall(form_, call).for_each([&]<typename T>(T* pointer, const Extent& extent) {
      const void* const result = results[index++];
      if constexpr (!std::is_const_v<T>) {
        if (pointer == nullptr || !extent.is_written() || extent.count == 0) return;
        if (queue.status == EXTATTN_OK)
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
