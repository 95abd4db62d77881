#pragma once

#include <map>
#include <string>
#include <vector>

#include "pipelines/importers/positions.h"
#include "pipelines/model/weights.h"

namespace extattn::model {

// A model file's weights, for images of another size than it was trained on.
class ResizedWeights final : public Weights {
 public:
  ResizedWeights(Safetensors& file, const Graph& trained, const Graph& resized)
      : Weights(file),
        trained_(trained.tensors[trained.features]),
        grid_(resized.tensors[resized.features].grid) {
    const std::map<std::string, float> before = tokens_of_values(trained);
    for (const auto& [name, tokens] : tokens_of_values(resized))
      factors_[name] = tokens / before.at(name);
  }

 protected:
  std::vector<float> read(const std::string& name, const Shape& shape) override {
    if (name == "position") {
      return resample_positions(Weights::read(name, {trained_.tokens(), trained_.channels}),
                                trained_, grid_, Bicubic::antialiased);
    }
    std::vector<float> values = Weights::read(name, shape);
    if (const auto found = factors_.find(name); found != factors_.end()) {
      for (float& value : values) value *= found->second;
    }
    return values;
  }

 private:
  // Where each slot's weights sum to one over the tokens, the values hold their number as a factor.
  static std::map<std::string, float> tokens_of_values(const Graph& graph) {
    std::map<std::string, float> tokens;
    for (const Layer& layer : graph.layers) {
      const auto* const attention = std::get_if<op::Attention>(&layer.operation);
      if (attention != nullptr && attention->form.external &&
          !attention->form.external->steps.ends_with_rows) {
        tokens[attention->name("attention.mv")] =
            static_cast<float>(graph.tensors[layer.x].tokens());
      }
    }
    return tokens;
  }

  TensorType trained_;
  Size grid_;
  std::map<std::string, float> factors_;
};

}  // namespace extattn::model
