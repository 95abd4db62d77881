// ResNet and ResNeXt as timm builds them, and ResNet as transformers does.
#include "pipelines/importers/cnn.h"

namespace extattn::model {
namespace {

using enum Activation;
using std::size_t;
using std::string;
using std::to_string;

class ResNet {
 public:
  explicit ResNet(Cnn& cnn) : cnn_(&cnn), is_timm_(cnn.backbone().library == Library::timm) {}

  TensorId add() {
    TensorId x = cnn_->max_pool(add_stem(), {3, 2, 1});
    for (size_t stage = 0;; ++stage) {
      const bool halves = stage > 0 || cnn_->backbone().strides_in_first_stage;
      const string prefix = is_timm_ ? "layer" + to_string(stage + 1)
                                     : "encoder.stages." + to_string(stage) + ".layers";
      const TensorId before = x;
      x = cnn_->each_block(x, prefix, layer(0).convolution,
                           [&](TensorId input, const string& name, size_t index) {
                             return add_block(input, name + ".", index == 0 && halves ? 2 : 1);
                           });
      if (x == before) return cnn_->pool(x);
    }
  }

 private:
  struct Names {
    string convolution;
    string norm;
  };

  static Names in_transformers(const string& layer) {
    return {layer + ".convolution", layer + ".normalization"};
  }

  // Within a block.
  [[nodiscard]] Names layer(size_t index) const {
    if (!is_timm_) return in_transformers("layer." + to_string(index));
    return {"conv" + to_string(index + 1), "bn" + to_string(index + 1)};
  }

  TensorId convolve(TensorId x, const string& block, const Names& names, Activation activation,
                    size_t stride) {
    return cnn_->convolve(x, block + names.convolution, block + names.norm, activation, stride);
  }

  TensorId add_stem() {
    const TensorId x = Graph::kInput;
    if (!is_timm_) return convolve(x, "embedder.", in_transformers("embedder"), relu, 2);
    if (!cnn_->has("conv1.0")) return cnn_->convolve(x, "conv1", "bn1", relu, 2);
    const TensorId first = cnn_->convolve(x, "conv1.0", "conv1.1", relu, 2);
    return cnn_->convolve(cnn_->convolve(first, "conv1.3", "conv1.4", relu), "conv1.6", "bn1",
                          relu);
  }

  TensorId add_shortcut(TensorId x, const string& block, size_t stride) {
    if (cnn_->has(block + "downsample.2")) {
      if (stride > 1) x = cnn_->mean_pool(x, {stride, stride});
      return convolve(x, block, {"downsample.1", "downsample.2"}, none, 1);
    }
    const Names names =
        is_timm_ ? Names{"downsample.0", "downsample.1"} : in_transformers("shortcut");
    return cnn_->has(block + names.convolution) ? convolve(x, block, names, none, stride) : x;
  }

  TensorId add_block(TensorId x, const string& block, size_t stride) {
    const TensorId shortcut = add_shortcut(x, block, stride);
    const size_t layers = cnn_->has(block + layer(2).convolution) ? 3 : 2;
    const size_t strided = layers == 3 && !cnn_->backbone().strides_in_first_layer ? 1 : 0;
    for (size_t i = 0; i < layers; ++i)
      x = convolve(x, block, layer(i), i + 1 < layers ? relu : none, i == strided ? stride : 1);
    return cnn_->add(x, shortcut, relu);
  }

  Cnn* cnn_;
  bool is_timm_;
};

}  // namespace

TensorId add_resnet(Cnn& cnn) { return ResNet(cnn).add(); }

}  // namespace extattn::model
