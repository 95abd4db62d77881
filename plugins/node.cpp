#include "plugins/node.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "runtime/common/form.h"

namespace extattn::plugins {
namespace {

constexpr std::array kInputNames{"x", "mk", "mv", "key_bias", "value_bias", "mask"};

void require(bool condition, const std::string& message) {
  if (!condition) throw std::invalid_argument(std::string(kNodeType) + ": " + message);
}

void throw_unless_ok(extattn_status status) {
  if (status != EXTATTN_OK) require(false, extattn_last_error());
}

template <typename Enum, typename Names>
Enum choice(const std::string& attribute, const std::string& value, const Names& names) {
  const auto found = std::ranges::find(names, value);
  std::string known;
  for (const char* name : names) known += (known.empty() ? "" : ", ") + std::string(name);
  require(found != names.end(), attribute + " must be one of " + known + ", not \"" + value + '"');
  return static_cast<Enum>(found - names.begin());
}

bool flag(const std::string& attribute, std::int64_t value) {
  require(value == 0 || value == 1, attribute + " must be 0 or 1, not " + std::to_string(value));
  return value == 1;
}

std::string describe(const Shape& shape) {
  std::string text;
  for (const std::int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return '[' + text + ']';
}

const Tensor& required(const Inputs& inputs, Input which) {
  const std::optional<Tensor>& tensor = inputs[which];
  if (!tensor) throw std::invalid_argument(std::string(kNodeType) + " needs " + kInputNames[which]);
  return *tensor;
}

void expect(const Inputs& inputs, Input which, const Shape& shape) {
  const std::optional<Tensor>& tensor = inputs[which];
  const Element element = which == kMask ? Element::boolean : Element::f32;
  if (!tensor || (tensor->shape == shape && tensor->element == element)) return;
  const std::string name = kInputNames[which];
  require(tensor->element == element, name + " must be " + (which == kMask ? "bool" : "float32"));
  require(false, name + " must be " + describe(shape) + ", not " + describe(tensor->shape));
}

template <typename T = float>
const T* data_of(const std::optional<Tensor>& tensor) {
  return tensor ? static_cast<const T*>(tensor->data) : nullptr;
}

}  // namespace

Node::Node(const Attributes& attributes)
    : eps_(attributes.eps), channels_first_(flag("channels_first", attributes.channels_first)) {
  require(attributes.heads >= 1 && attributes.heads <= INT32_MAX,
          "heads must be at least 1 and below 2^31, not " + std::to_string(attributes.heads));
  require(std::isfinite(eps_) && eps_ >= 0, "eps must be finite and at least 0");
  form_.norm = choice<extattn_norm>("norm", attributes.norm, kNormNames);
  form_.heads = static_cast<size_t>(attributes.heads);
  form_.head_mode =
      choice<extattn_head_mode>("head_mode", attributes.head_mode, runtime::kHeadModeNames);
  form_.eps = &eps_;
  form_.scale_by_tokens = flag("scale_by_tokens", attributes.scale_by_tokens) ? 1 : 0;
  if (attributes.precision.empty()) return;
  precision_ =
      choice<extattn_precision>("precision", attributes.precision, runtime::kPrecisionNames);
}

size_t Node::memory_rank() const { return form_.head_mode == EXTATTN_HEADS_SPLIT ? 3 : 2; }

extattn_ea_config Node::config_for(const Inputs& inputs) const {
  const Tensor& x = required(inputs, kX);
  const Shape& mk = required(inputs, kMk).shape;
  const Shape& mv = required(inputs, kMv).shape;
  require(x.element <= Element::f16, "x must be float32, bfloat16 or float16");
  if (x.shape.size() != 3) require(false, "x must have three axes, not " + describe(x.shape));
  if (std::min(mk.size(), mv.size()) < memory_rank())
    require(false, "mk and mv have too few axes: " + describe(mk) + " and " + describe(mv));

  const auto heads = static_cast<std::int64_t>(form_.heads);
  const bool is_full = form_.head_mode == EXTATTN_HEADS_FULL;
  const std::int64_t channels = x.shape[channels_first_ ? 1 : 2];
  const std::int64_t slots = mk[mk.size() - 2];
  require((is_full ? slots : channels) % heads == 0,
          is_full ? "heads must divide mk's rows" : "heads must divide x's channels");
  const std::int64_t width = is_full ? channels : channels / heads;
  const std::int64_t outputs = is_full ? mv[mv.size() - 2] : width;
  const auto memory = [&](Shape last, bool is_per_sample) {
    if (form_.head_mode == EXTATTN_HEADS_SPLIT) last.insert(last.begin(), heads);
    if (is_per_sample) last.insert(last.begin(), x.shape[0]);
    return last;
  };
  const bool is_per_sample = mk.size() > memory_rank();
  expect(inputs, kMk, memory({slots, width}, is_per_sample));
  expect(inputs, kMv, memory({outputs, slots}, is_per_sample));
  expect(inputs, kKeyBias, memory({slots}, false));
  expect(inputs, kValueBias, memory({outputs}, false));
  expect(inputs, kMask, {x.shape[0], x.shape[channels_first_ ? 2 : 1]});
  require(slots > 0 && width > 0 && outputs > 0, "mk and mv must not be empty");

  extattn_ea_config config = form_;
  config.channels = static_cast<size_t>(channels);
  config.slots = static_cast<size_t>(is_full ? slots / heads : slots);
  config.out_channels = static_cast<size_t>(is_full ? outputs : channels);
  config.mk = data_of(inputs[kMk]);
  config.mv = data_of(inputs[kMv]);
  config.key_bias = data_of(inputs[kKeyBias]);
  config.value_bias = data_of(inputs[kValueBias]);
  return config;
}

Shape Node::output_shape(const Inputs& inputs) const {
  const auto out_channels = static_cast<std::int64_t>(config_for(inputs).out_channels);
  Shape shape = required(inputs, kX).shape;
  shape[channels_first_ ? 1 : 2] = out_channels;
  return shape;
}

const Operator& Node::operator_for(const extattn_ea_config& config,
                                   const extattn_options& options) const {
  const std::scoped_lock lock(mutex_);
  const auto place = operators_
                         .try_emplace({config.channels, config.slots, config.out_channels,
                                       options.precision, options.threads},
                                      config, options)
                         .first;
  const extattn_status status = place->second.status();
  if (status != EXTATTN_OK) operators_.erase(place);
  throw_unless_ok(status);
  return place->second;
}

void Node::run(const Inputs& inputs, void* y, const Host& host) const {
  const extattn_ea_config config = config_for(inputs);
  const Tensor& x = required(inputs, kX);
  const bool is_per_sample = required(inputs, kMk).shape.size() > memory_rank();
  const bool is_packed = host.has_constant_weights && !is_per_sample;
  const Operator& op = operator_for(config, {.threads = host.threads,
                                             .pool = host.pool,
                                             .weights_per_call = is_packed ? 0 : 1,
                                             .precision = precision_.value_or(host.precision)});
  const extattn_weights weights{.mk = config.mk,
                                .mv = config.mv,
                                .key_bias = config.key_bias,
                                .value_bias = config.value_bias,
                                .memories_per_sample = is_per_sample ? 1 : 0};
  const auto type = static_cast<extattn_type>(x.element);
  const extattn_typed arrays{x.data, type, y, type};
  // One for each thread stays warm from one node to the next.
  thread_local Workspace workspace;
  throw_unless_ok(op.run({.batch = static_cast<size_t>(x.shape[0]),
                          .tokens = static_cast<size_t>(x.shape[channels_first_ ? 2 : 1]),
                          .channels_first = channels_first_ ? 1 : 0,
                          .mask = data_of<std::uint8_t>(inputs[kMask]),
                          .weights = is_packed ? nullptr : &weights,
                          .typed = &arrays},
                         workspace));
}

}  // namespace extattn::plugins
