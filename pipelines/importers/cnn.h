// What the importers of convolutional families share. Their names are those of the library.
#pragma once

#include <cstddef>
#include <set>
#include <string>

#include "pipelines/importers/architectures.h"

namespace extattn::model {

// Before each of the library's names in a model file.
inline constexpr std::string_view kBackbonePrefix = "backbone.";

class Cnn : public Builder {
 public:
  Cnn(const Config& config, const Backbone& backbone, Weights& weights);

  [[nodiscard]] const Backbone& backbone() const { return *backbone_; }

  // Of a module's weight.
  [[nodiscard]] bool has(const std::string& module) const;
  [[nodiscard]] Shape shape(const std::string& module) const;
  [[nodiscard]] static std::string own_name(const std::string& module);

  // Its size, its groups and whether it has a bias are as the weights show. The norm may be empty.
  TensorId convolve(TensorId x, const std::string& module, const std::string& batch_norm,
                    Activation activation = Activation::none, std::size_t stride = 1);

  // Adds the blocks PREFIX.0, PREFIX.1 and so on, for as long as they have a module `part`. Unless
  // the model has put attention in a block's place, build(x, name, index) makes it.
  template <typename Build>
  TensorId each_block(TensorId x, const std::string& prefix, const std::string& part,
                      const Build& build) {
    for (std::size_t index = 0;; ++index) {
      const std::string name = prefix + "." + std::to_string(index);
      if (backbone_->replaced.contains(name)) {
        x = replace(x, name);
      } else if (has(std::string(name).append(".").append(part))) {
        x = build(x, name, index);
      } else {
        return x;
      }
    }
  }

  // Adds the model's own blocks, and then the mean over the pixels.
  TensorId pool(TensorId x);

  Graph finish(TensorId embedding) &&;

 private:
  TensorId replace(TensorId x, const std::string& module);

  const Config* config_;
  const Backbone* backbone_;
  Weights* weights_;
  std::set<std::string> replaced_;
  TensorId features_ = Graph::kInput;
};

// Each gives the embedding.
TensorId add_resnet(Cnn& cnn);
TensorId add_mobilenet(Cnn& cnn);
TensorId add_mobilevit(Cnn& cnn);

}  // namespace extattn::model
