// MobileNetV3 as timm builds it, at any width and depth.
#include <array>
#include <span>

#include "pipelines/importers/cnn.h"

namespace extattn::model {
namespace {

using enum Activation;
using std::size_t;
using std::string;

// What the weights do not show of a stage.
struct StageForm {
  size_t stride;
  Activation activation;
};

constexpr std::array<StageForm, 6> kLarge{
    {{1, relu}, {2, relu}, {2, relu}, {2, hardswish}, {1, hardswish}, {2, hardswish}}};
constexpr std::array<StageForm, 5> kSmall{
    {{2, relu}, {2, relu}, {2, hardswish}, {1, hardswish}, {2, hardswish}}};

TensorId squeeze_and_excite(Cnn& cnn, TensorId x, const string& name) {
  if (!cnn.has(name + ".conv_reduce")) return x;
  const TensorId squeezed = cnn.convolve(cnn.mean(x), name + ".conv_reduce", "", relu);
  return cnn.excite(x, cnn.convolve(squeezed, name + ".conv_expand", ""));
}

// The first block of all does not expand.
TensorId add_block(Cnn& cnn, TensorId x, const string& name, StageForm form) {
  const bool expands = cnn.has(name + ".conv_pwl");
  TensorId y = expands ? cnn.convolve(x, name + ".conv_pw", name + ".bn1", form.activation) : x;
  y = cnn.convolve(y, name + ".conv_dw", name + (expands ? ".bn2" : ".bn1"), form.activation,
                   form.stride);
  y = squeeze_and_excite(cnn, y, name + ".se");
  y = expands ? cnn.convolve(y, name + ".conv_pwl", name + ".bn3")
              : cnn.convolve(y, name + ".conv_pw", name + ".bn2");
  return form.stride == 1 && cnn.type(y) == cnn.type(x) ? cnn.add(y, x) : y;
}

}  // namespace

TensorId add_mobilenet(Cnn& cnn) {
  std::span<const StageForm> stages = kLarge;
  if (cnn.backbone().name.contains("small")) stages = kSmall;
  TensorId x = cnn.convolve(Graph::kInput, "conv_stem", "bn1", hardswish, 2);
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    const auto [stride, activation] = stages[stage];
    x = cnn.each_block(x, "blocks." + std::to_string(stage), "conv_dw",
                       [&](TensorId input, const string& name, size_t index) {
                         return add_block(cnn, input, name, {index == 0 ? stride : 1, activation});
                       });
  }
  x = cnn.each_block(x, "blocks." + std::to_string(stages.size()), "conv",
                     [&](TensorId input, const string& name, size_t) {
                       return cnn.convolve(input, name + ".conv", name + ".bn1", hardswish);
                     });
  return cnn.convolve(cnn.pool(x), "conv_head", "", hardswish);
}

}  // namespace extattn::model
