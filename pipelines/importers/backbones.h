// Which convolutional networks can be run, by the names and arguments of their libraries.
#pragma once

#include <optional>
#include <string>

#include "pipelines/importers/vit.h"
#include "pipelines/model/config.h"
#include "pipelines/model/json.h"

namespace extattn::model {

std::optional<Family> family_in_timm(const std::string& name);

// `arguments` are timm's model_args, or all of transformers' configuration. Those that change the
// network in a way that the weights do not show are refused.
Backbone read_backbone(Library library, const std::string& name,
                       const std::optional<Field>& arguments);

// The entry of a model file, but for the blocks that it replaces.
Backbone read_backbone(const Field& entry);

// Of a folder that the library saved.
Naming find_backbone_names(const Backbone& backbone, const Safetensors& file);

}  // namespace extattn::model
