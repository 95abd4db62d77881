#pragma once

#include "pipelines/model/config.h"

namespace extattn::model {

// What a model file would say of a network that has only self-attention.
Metadata metadata_of_vit(const Config& config);

}  // namespace extattn::model
