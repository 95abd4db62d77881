#include "python/bindings/operator.h"

#include <algorithm>
#include <functional>
#include <new>
#include <numeric>

#include "python/bindings/gil.h"
#include "python/bindings/status.h"

namespace extattn::python {
namespace {

constexpr auto kFloat = nb::dtype<float>();
constexpr auto kCount = nb::dtype<int64_t>();
constexpr size_t kMemories = 2;  // mk and mv come first

template <typename T>
const T* data_of(const Input& array) {
  return static_cast<const T*>(array.data());
}

std::optional<Shape> shape_if_given(const Input& array) {
  return array.is_valid() ? std::optional(shape_of(array)) : std::nullopt;
}

using WeightPointers = std::array<const float*, kWeights>;

extattn_weights to_c(const WeightPointers& p, bool per_sample) {
  return {p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7], p[8], p[9], per_sample ? 1 : 0};
}

// One workspace a thread, which stays warm in the cache from one operator to the next.
extattn_status run_on_host(const extattn::Operator& op, const extattn_call& call) {
  constexpr size_t kMostKept = size_t{256} << 20;
  thread_local Workspace workspace;
  const extattn_status status = op.run(call, workspace);
  if (workspace.size() > kMostKept) workspace = {};
  return status;
}

}  // namespace

// One call, from its checked inputs to its run.
class Operator::Call {
 public:
  Call(const Operator& op, const CallObjects& objects, Gpu gpu)
      : op_(op), gpu_(gpu), x_(take_merged("x", objects.x, kAnyFloat, gpu, 2)) {
    if (!objects.mask.is_none()) mask_ = take_dense("mask", objects.mask, nb::dtype<bool>(), gpu);
    if (!objects.active_slots.is_none()) take_active_slots(objects.active_slots);
    call_ = op.measure({shape_of(x_), objects.channels_first, shape_if_given(mask_),
                        shape_if_given(active_slots_)});
    arrays_ = {x_.data(), type_of(x_)};
    call_.dropout = objects.dropout;
    call_.seed = objects.seed;
    if (!objects.column_logsumexp.is_none()) {
      logsumexp_ = take_output("column_logsumexp", objects.column_logsumexp, kFloat, gpu);
      const Extents shape = attention_shape();
      expect_shape("column_logsumexp", "[B, H, S]", std::array{shape[0], shape[2], shape[3]},
                   shape_of(logsumexp_));
      call_.column_logsumexp = static_cast<float*>(logsumexp_.data());
    }
    call_.mask = data_of<uint8_t>(mask_);
    call_.active_slots = data_of<int64_t>(active_slots_);
    call_.x_strides = strides_of(x_, strides_);
    if (!objects.weights.is_none()) {
      weights_ = op.take_weights(objects.weights, batch(), gpu, weight_arrays_);
      call_.weights = &weights_;
    }
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  [[nodiscard]] bool is_in_float16() const { return arrays_.x_type == EXTATTN_FLOAT16; }

  [[nodiscard]] Extents y_shape() const {
    Extents shape(x_.shape_ptr(), x_.shape_ptr() + x_.ndim());
    shape[call_.channels_first != 0 ? 1 : 2] = static_cast<int64_t>(op_.config_.c.ea.out_channels);
    return shape;
  }
  [[nodiscard]] Extents attention_shape() const {
    const extattn_ea_config& ea = op_.config_.c.ea;
    return {batch(), static_cast<int64_t>(call_.tokens), static_cast<int64_t>(ea.heads),
            static_cast<int64_t>(ea.slots)};
  }
  [[nodiscard]] Extents used_slots_shape() const { return {batch()}; }

  void set_outputs(nb::handle y, nb::handle attention, nb::handle used_slots) {
    y_ = take_output("out", y, kAnyFloat, gpu_);
    set_y("out", Input(y_), y_.data());
    if (!attention.is_none()) {
      attention_ = take_output("attention", attention, kFloat, gpu_);
      expect_shape("attention", "[B, N, H, S]", attention_shape(), shape_of(attention_));
    }
    if (!used_slots.is_none()) {
      used_slots_ = take_output("used_slots", used_slots, kCount, gpu_);
      expect_shape("used_slots", "[B]", used_slots_shape(), shape_of(used_slots_));
    }
    call_.attention = static_cast<float*>(attention_.data());
    call_.used_slots = static_cast<int64_t*>(used_slots_.data());
  }

  void set_high_pass(nb::handle object) {
    high_pass_ = take_output("high_pass", object, kFloat, gpu_);
    expect_shape("high_pass", "[B, N, D]", y_shape(), shape_of(high_pass_));
    call_.high_pass = static_cast<float*>(high_pass_.data());
  }

  void set_gradients(nb::handle of_y, const nb::list& objects) {
    of_y_ = take_merged("the gradient of y", of_y, kAnyFloat, gpu_, 2);
    set_y("the gradient of y", of_y_, nullptr);
    const auto take = [&](size_t index, const Input& of) {
      const nb::object object = objects[index];
      if (object.is_none()) return static_cast<void*>(nullptr);
      const Output& gradient = gradient_arrays_.at(index) =
          take_output("a gradient", object, of.dtype(), gpu_);
      expect_shape("a gradient", "its array's shape", shape_of(of), shape_of(gradient));
      return gradient.data();
    };
    const auto of_weight = [&](size_t index) {
      return static_cast<float*>(take(index + 1, weight_arrays_.at(index)));
    };
    gradients_ = {of_y_.data(), strides_of(of_y_, of_y_strides_),
                  take(0, x_),  of_weight(0),
                  of_weight(1), of_weight(2),
                  of_weight(3)};
    call_.gradients = &gradients_;
  }

  // On a GPU, it returns once the work is queued.
  void run(nb::handle allocate = {}, uintptr_t stream = 0) {
    if (!gpu_) {
      throw_unless_ok(without_gil([&] { return run_on_host(op_.op_, call_); }));
      return;
    }
    call_.on_device = 1;
    call_.stream = reinterpret_cast<void*>(stream);  // NOLINT(performance-no-int-to-ptr)
    throw_unless_ok(extattn_workspace_size(op_.op_.get(), &call_, &call_.workspace_bytes));
    Output workspace;
    if (call_.workspace_bytes > 0) {
      workspace = take_output("the workspace",
                              parked_if_ended([&] { return allocate(call_.workspace_bytes); }),
                              nb::dtype<uint8_t>(), gpu_);
      call_.workspace = workspace.data();
      call_.workspace_bytes = workspace.size();
    }
    throw_unless_ok(without_gil([&] { return extattn_run(op_.op_.get(), &call_); }));
  }

 private:
  [[nodiscard]] int64_t batch() const { return x_.ndim() > 0 ? x_.shape_ptr()[0] : 0; }

  static extattn_type type_of(const Input& array) {
    return float_type_of(array.dtype()).value_or(EXTATTN_FLOAT32);
  }

  // Null if it is dense.
  const ptrdiff_t* strides_of(const Input& array, std::array<ptrdiff_t, 3>& strides) const {
    if (is_dense(array)) return nullptr;
    strides = {array.stride(0), array.stride(1), merged_stride(array, 2, array.ndim()).value_or(0)};
    if (call_.channels_first != 0) std::swap(strides[1], strides[2]);
    return strides.data();
  }

  // `like` has y's shape and type. Only some targets take typed arrays.
  void set_y(const char* name, const Input& like, void* data) {
    expect_shape(name, call_.channels_first != 0 ? "[B, Dout, N]" : "[B, N, Dout]", y_shape(),
                 shape_of(like));
    arrays_.y = data;
    arrays_.y_type = type_of(like);
    if (arrays_.x_type != EXTATTN_FLOAT32 || arrays_.y_type != EXTATTN_FLOAT32) {
      call_.typed = &arrays_;
      return;
    }
    call_.x = data_of<float>(x_);
    call_.y = static_cast<float*>(data);
  }

  // A capsule, which is what extattn.torch passes, can be taken only once.
  void take_active_slots(nb::handle object) {
    Input given;
    const bool ready =
        PyCapsule_CheckExact(object.ptr()) ||
        (nb::try_cast(object, given, false) && given.dtype() == kCount && given.ndim() == 1);
    const nb::object counts = ready ? nb::borrow(object) : parked_if_ended([&] {
      return nb::module_::import_("extattn._arrays").attr("slot_counts")(object, batch());
    });
    active_slots_ = take_dense("active_slots", counts, kCount, gpu_);
  }

  const Operator& op_;
  Gpu gpu_;
  Input x_, mask_, active_slots_, of_y_;
  std::array<Input, kWeights> weight_arrays_;
  Output y_, attention_, used_slots_, logsumexp_, high_pass_;
  std::array<Output, 5> gradient_arrays_;
  std::array<ptrdiff_t, 3> strides_{};
  std::array<ptrdiff_t, 3> of_y_strides_{};
  extattn_typed arrays_{};
  extattn_gradients gradients_{};
  extattn_weights weights_{};
  extattn_call call_{};
};

Operator::Operator(Config config, nb::handle weights, int threads,
                   const std::optional<std::string>& target, Gpu gpu, uintptr_t openmp)
    : config_(std::move(config)),
      gpu_(gpu),
      openmp_(openmp, threads),
      op_(create(weights, {.threads = threads,
                           .target = target ? target->c_str() : nullptr,
                           .pool = openmp_.pool(),
                           .weights_per_call = weights.is_none() ? 1 : 0,
                           .device = gpu.value_or(0),
                           .precision = config_.precision})) {
  throw_unless_ok(op_.status());
}

extattn::Operator Operator::create(nb::handle weights, extattn_options options) const {
  std::array<Input, kWeights> arrays;
  const extattn_weights given =
      weights.is_none() ? extattn_weights{} : take_weights(weights, {}, {}, arrays);
  extattn_hybrid_config c = config_.c;
  c.ea.eps = &config_.eps;
  c.ea.mk = given.mk;
  c.ea.mv = given.mv;
  c.ea.key_bias = given.key_bias;
  c.ea.value_bias = given.value_bias;
  c.ea.gate_weight = given.gate_weight;
  c.ea.gate_bias = given.gate_bias;
  c.sa.qkv = given.qkv;
  c.sa.out = given.out;
  c.sa.qkv_bias = given.qkv_bias;
  c.sa.out_bias = given.out_bias;
  c.sa.window = config_.window ? &*config_.window : nullptr;
  return config_.hybrid ? extattn::Operator(c, options) : extattn::Operator(c.ea, options);
}

nb::object Operator::call(const CallObjects& objects, nb::handle out, bool return_attention,
                          bool return_used_slots) const {
  Call call(*this, objects, {});
  nb::object y = nb::borrow(out);
  if (out.is_none())
    y = call.is_in_float16() ? numpy_.halves(call.y_shape()) : numpy_.floats(call.y_shape());
  const nb::object attention =
      return_attention ? numpy_.floats(call.attention_shape()) : nb::none();
  const nb::object used = return_used_slots ? numpy_.counts(call.used_slots_shape()) : nb::none();
  call.set_outputs(y, attention, used);
  call.run();
  if (return_attention && return_used_slots) return nb::make_tuple(y, attention, used);
  if (return_attention) return nb::make_tuple(y, attention);
  if (return_used_slots) return nb::make_tuple(y, used);
  return y;
}

void Operator::run(const CallObjects& objects, nb::handle y, nb::handle attention,
                   nb::handle used_slots, nb::handle allocate, uintptr_t stream) const {
  Call call(*this, objects, gpu_);
  call.set_outputs(y, attention, used_slots);
  call.run(allocate, stream);
}

void Operator::run_backward(const CallObjects& objects, nb::handle of_y, const nb::list& gradients,
                            nb::handle allocate, uintptr_t stream) const {
  Call call(*this, objects, gpu_);
  call.set_gradients(of_y, gradients);
  call.run(allocate, stream);
}

void Operator::split(nb::handle x, nb::handle low, nb::handle high, uintptr_t stream) const {
  Call call(*this, {x, false, nb::none(), nb::none(), nb::none()}, gpu_);
  call.set_outputs(low, nb::none(), nb::none());
  call.set_high_pass(high);
  call.run({}, stream);
}

extattn_call Operator::measure(const CallShapes& shapes) const {
  check_x(shapes.x, shapes.channels_first);
  const int64_t batch = shapes.x[0];
  const Shape token_axes = shapes.channels_first ? shapes.x.subspan(2) : shapes.x.subspan(1, 1);
  const int64_t tokens =
      std::accumulate(token_axes.begin(), token_axes.end(), int64_t{1}, std::multiplies());
  if (shapes.mask) {
    const Shape mask = *shapes.mask;
    const bool as_image =
        mask.size() > 2 && mask[0] == batch && std::ranges::equal(mask.subspan(1), token_axes);
    if (!as_image) expect_shape("mask", "[B, N]", std::array{batch, tokens}, mask);
  }
  if (shapes.active_slots) {
    expect_shape("active_slots", "[B]", std::array{batch}, *shapes.active_slots);
  }
  return {.batch = static_cast<size_t>(batch),
          .tokens = static_cast<size_t>(tokens),
          .channels_first = shapes.channels_first ? 1 : 0};
}

void Operator::check_x(Shape x, bool channels_first) const {
  const auto channels = static_cast<int64_t>(config_.c.ea.channels);
  const bool fits_channels_first = x.size() >= 3 && x[1] == channels;
  const bool fits_tokens_first = x.size() == 3 && x[2] == channels;
  if (channels_first ? fits_channels_first : fits_tokens_first) return;
  std::string message = "x must be ";
  message += channels_first ? "[B, D, N] (samples, channels, tokens) or [B, D, H, W]"
                            : "[B, N, D] (samples, tokens, channels)";
  message += " with D = " + std::to_string(channels) + ", not " + describe(x);
  if (fits_channels_first) {
    message += "; if it is channels first, ";
    message += config_.hybrid ? "pass a transposed view" : "pass channels_first=True";
  }
  if (fits_tokens_first) message += "; if it is tokens first, pass channels_first=False";
  throw nb::value_error(message.c_str());
}

bool Operator::is_per_sample(Shape mk) const { return mk.size() > config_.weights[0].shape.size(); }

void Operator::check_weight(size_t index, Shape found, std::optional<int64_t> samples) const {
  const WeightSpec& spec = config_.weights.at(index);
  if (!samples || index >= kMemories) {
    expect_shape(spec.name.c_str(), spec.axes.c_str(), spec.shape, found);
    return;
  }
  Extents shape{*samples};
  shape.insert(shape.end(), spec.shape.begin(), spec.shape.end());
  expect_shape(spec.name.c_str(), ("[B, " + spec.axes.substr(1)).c_str(), shape, found);
}

extattn_weights Operator::take_weights(nb::handle objects, std::optional<int64_t> batch, Gpu gpu,
                                       std::array<Input, kWeights>& arrays) const {
  WeightPointers pointers{};
  std::optional<int64_t> samples;
  size_t i = 0;
  for (const nb::handle object : nb::cast<nb::list>(objects)) {
    if (!object.is_none()) {
      arrays.at(i) = take_dense(config_.weights.at(i).name.c_str(), object, kFloat, gpu);
      if (i == 0 && is_per_sample(shape_of(arrays[0]))) samples = batch;
      check_weight(i, shape_of(arrays[i]), samples);
      pointers[i] = data_of<float>(arrays[i]);
    }
    ++i;
  }
  return to_c(pointers, samples.has_value());
}

}  // namespace extattn::python
