#pragma once

#include "pipelines/model/config.h"

namespace extattn::model {

// What a model file would say of a pretrained model, which has no attention but its own.
Metadata metadata_of_pretrained(const Config& config);

}  // namespace extattn::model
