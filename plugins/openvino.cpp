// The node as an extension of OpenVINO. `python -m extattn build-openvino` compiles it.
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <openvino/core/extension.hpp>
#include <openvino/core/op_extension.hpp>
#include <openvino/frontend/onnx/extension/conversion.hpp>
#include <openvino/op/constant.hpp>
#include <openvino/op/matmul.hpp>
#include <openvino/op/op.hpp>
#include <openvino/op/util/precision_sensitive_attribute.hpp>
#include <string_view>
#include <utility>
#include <vector>

#include "plugins/node.h"

namespace extattn::plugins {
namespace {

// A constant that the host cannot fold, and so treats as an activation.
class Opaque : public ov::op::Op {
 public:
  OPENVINO_OP("Opaque", "extattn");

  Opaque() = default;
  explicit Opaque(const ov::OutputVector& inputs) : Op(inputs) {
    constructor_validate_and_infer_types();
  }

  void validate_and_infer_types() override {
    set_output_type(0, get_input_element_type(0), get_input_partial_shape(0));
  }
  std::shared_ptr<ov::Node> clone_with_new_inputs(const ov::OutputVector& inputs) const override {
    return std::make_shared<Opaque>(inputs);
  }
  bool can_constant_fold(const ov::OutputVector& /*inputs*/) const override { return false; }
  bool has_evaluate() const override { return true; }
  bool evaluate(ov::TensorVector& outputs, const ov::TensorVector& inputs) const override {
    inputs[0].copy_to(outputs[0]);
    return true;
  }
};

// OpenVINO tells an extension nothing of its inference precision. So the node's last input is a
// number that only f32 can tell from 1, after the host has passed it through a product.
ov::Output<ov::Node> precision_probe() {
  const auto matrix = [](float value) {
    return ov::op::v0::Constant::create(ov::element::f32, {1, 1}, {value});
  };
  const auto number = std::make_shared<Opaque>(ov::OutputVector{matrix(1 + 0x1p-12F)});
  return std::make_shared<ov::op::v0::MatMul>(number, matrix(1));
}

Element element_of(const ov::element::Type& type) {
  if (type == ov::element::f32) return Element::f32;
  if (type == ov::element::bf16) return Element::bf16;
  if (type == ov::element::f16) return Element::f16;
  // The CPU plugin turns flags into bytes.
  return type == ov::element::boolean || type == ov::element::u8 ? Element::boolean
                                                                 : Element::other;
}

void parallel_for(void* /*context*/, void (*task)(void*, size_t), void* argument, size_t count) {
  tbb::parallel_for(
      size_t{0}, count, [&](size_t i) { task(argument, i); }, tbb::static_partitioner());
}

class ExternalAttention : public ov::op::Op {
 public:
  OPENVINO_OP("ExternalAttention", "extattn");

  ExternalAttention() = default;

  // `given` has a bit for each of the node's inputs that is there.
  ExternalAttention(const ov::OutputVector& inputs, std::int64_t given, Attributes attributes)
      : Op(inputs), given_(given), attributes_(std::move(attributes)) {
    constructor_validate_and_infer_types();
  }

  bool visit_attributes(ov::AttributeVisitor& visitor) override {
    visitor.on_attribute("given_inputs", given_);
    attributes_.for_each([&](const char* name, auto& value) { visitor.on_attribute(name, value); });
    return true;
  }

  void validate_and_infer_types() override {
    NODE_VALIDATION_CHECK(
        this,
        given_ >= 0 && given_ < 1 << kInputs && given_ % (1 << kKeyBias) == 7 &&
            std::cmp_equal(get_input_size(), std::popcount(static_cast<unsigned>(given_)) + 1),
        "it needs x, mk and mv, and has at most three more inputs");
    node_ = std::make_unique<plugins::Node>(attributes_);
    // So that the weights stay f32 where the host turns the graph into f16.
    for (size_t place = kMk; place + 1 < get_input_size(); ++place) {
      if (get_input_element_type(place).is_real()) ov::mark_as_precision_sensitive(input(place));
    }
    ov::PartialShape shape = get_input_partial_shape(kX);
    NODE_VALIDATION_CHECK(this, ov::PartialShape::merge_into(shape, ov::PartialShape::dynamic(3)),
                          "x must have three axes");
    const ov::PartialShape& mv = get_input_partial_shape(kMv);
    if (attributes_.head_mode == "full") {
      const bool is_known = mv.rank().is_static() && mv.size() >= 2;
      shape[attributes_.channels_first != 0 ? 1 : 2] = is_known ? mv[-2] : ov::Dimension::dynamic();
    }
    set_output_type(0, get_input_element_type(kX), shape);
  }

  std::shared_ptr<ov::Node> clone_with_new_inputs(const ov::OutputVector& inputs) const override {
    return std::make_shared<ExternalAttention>(inputs, given_, attributes_);
  }

  bool has_evaluate() const override { return true; }

  bool evaluate(ov::TensorVector& outputs, const ov::TensorVector& tensors) const override {
    const ov::Tensor& probe = tensors.back();
    const bool is_bf16 =
        probe.get_element_type() == ov::element::f32 && *probe.data<const float>() == 1;
    Host host{{parallel_for, nullptr},
              tbb::this_task_arena::max_concurrency(),
              is_bf16 ? EXTATTN_BF16 : EXTATTN_F32,
              true};
    Inputs inputs;
    for (size_t which = 0, place = 0; which < kInputs; ++which) {
      if (((given_ >> which) & 1) == 0) continue;
      const ov::Tensor& tensor = tensors.at(place);
      const ov::Shape& shape = tensor.get_shape();
      inputs[which] = {
          tensor.data(), {shape.begin(), shape.end()}, element_of(tensor.get_element_type())};
      if (which != kX && which != kMask)
        host.has_constant_weights &= ov::is_type<ov::op::v0::Constant>(get_input_node_ptr(place));
      ++place;
    }
    const Shape shape = node_->output_shape(inputs);
    outputs[0].set_shape({shape.begin(), shape.end()});
    node_->run(inputs, outputs[0].data(), host);
    return true;
  }

 private:
  std::int64_t given_ = 0;
  Attributes attributes_;
  std::unique_ptr<plugins::Node> node_;
};

ov::OutputVector from_onnx(const ov::frontend::NodeContext& context) {
  Attributes attributes;
  attributes.for_each([&]<typename T>(const char* name, T& value) {
    if (context.has_attribute(name)) value = context.get_attribute<T>(name);
  });
  ov::OutputVector inputs;
  std::int64_t given = 0;
  for (int which = 0; std::cmp_less(which, std::min<size_t>(context.get_input_size(), kInputs + 1));
       ++which) {
    const ov::Output<ov::Node> input = context.get_input(which);
    // This is how the ONNX reader marks an input that is left out.
    if (std::string_view(input.get_node()->get_type_name()) == "NullNode") continue;
    inputs.push_back(input);
    given |= std::int64_t{1} << which;
  }
  inputs.push_back(precision_probe());
  return {std::make_shared<ExternalAttention>(inputs, given, attributes)};
}

}  // namespace
}  // namespace extattn::plugins

OPENVINO_CREATE_EXTENSIONS(std::vector<ov::Extension::Ptr>(
    {std::make_shared<ov::OpExtension<extattn::plugins::ExternalAttention>>(),
     std::make_shared<ov::OpExtension<extattn::plugins::Opaque>>(),
     std::make_shared<ov::frontend::onnx::ConversionExtension>(
         extattn::plugins::kNodeType, extattn::plugins::kDomain, extattn::plugins::from_onnx)}));
