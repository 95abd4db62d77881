// The first MobileViT, as timm builds it.
#include "pipelines/importers/cnn.h"
#include "pipelines/importers/pretrained.h"

namespace extattn::model {
namespace {

using enum Activation;
using std::size_t;
using std::string;

constexpr size_t kStages = 5;
constexpr size_t kPatch = 2;
constexpr size_t kHeads = 4;
constexpr float kNormEps = 1e-5F;

TensorId convolve(Cnn& cnn, TensorId x, const string& name, Activation activation = silu,
                  size_t stride = 1) {
  return cnn.convolve(x, name + ".conv", name + ".bn", activation, stride);
}

TensorId add_inverted_residual(Cnn& cnn, TensorId x, const string& name, size_t stride) {
  TensorId y = convolve(cnn, x, name + ".conv1_1x1");
  y = convolve(cnn, y, name + ".conv2_kxk", silu, stride);
  y = convolve(cnn, y, name + ".conv3_1x1", none);
  return stride == 1 && cnn.type(y) == cnn.type(x) ? cnn.add(y, x) : y;
}

TensorId add_transformer_block(Cnn& cnn, TensorId x, const string& name) {
  const BlockConfig block{.mlp_channels = cnn.shape(name + ".mlp.fc1").front(),
                          .self = SelfConfig{kHeads},
                          .activation = silu};
  const auto in_timm = [name](const string& part) {
    return Cnn::own_name(name + "." + timm_name_in_block(part));
  };
  return add_block(cnn, x, block, in_timm, kNormEps);
}

// The pixels at one place in every patch attend to one another.
TensorId add_global_block(Cnn& cnn, TensorId x, const string& name) {
  TensorId y = cnn.convolve(convolve(cnn, x, name + ".conv_kxk"), name + ".conv_1x1", "");
  y = cnn.each_block(cnn.unfold(y, kPatch), name + ".transformer", "norm1",
                     [&](TensorId tokens, const string& block, size_t) {
                       return add_transformer_block(cnn, tokens, block);
                     });
  y = cnn.fold(cnn.layer_norm(y, {Cnn::own_name(name + ".norm"), kNormEps}), cnn.type(x).grid);
  y = convolve(cnn, y, name + ".conv_proj");
  return convolve(cnn, cnn.concatenate(x, y), name + ".conv_fusion");
}

}  // namespace

TensorId add_mobilevit(Cnn& cnn) {
  TensorId x = convolve(cnn, Graph::kInput, "stem", silu, 2);
  for (size_t stage = 0; stage < kStages; ++stage) {
    const string prefix = "stages." + std::to_string(stage);
    x = cnn.each_block(
        x, prefix, "conv1_1x1.conv", [&](TensorId input, const string& name, size_t index) {
          return add_inverted_residual(cnn, input, name, stage > 0 && index == 0 ? 2 : 1);
        });
    if (cnn.has(prefix + ".1.conv_1x1")) x = add_global_block(cnn, x, prefix + ".1");
  }
  return cnn.pool(convolve(cnn, x, "final_conv"));
}

}  // namespace extattn::model
