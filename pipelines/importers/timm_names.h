// What the name of one of timm's architectures implies, since a folder records only the name.
#pragma once

#include <optional>
#include <string>

#include "pipelines/importers/vit.h"

namespace extattn::model {

// Those arguments of timm's VisionTransformer that are not simply fields of a Vit.
struct TimmArguments {
  Vit vit;
  double mlp_ratio = 4;
  std::string global_pool = "token";
  std::string act_layer = "gelu";
  std::optional<bool> fc_norm;
  bool final_norm = true;
  bool dynamic_img_size = false;
};

// Refuses a name that is not a plain Vision Transformer's.
TimmArguments arguments_named(const std::string& name);

[[noreturn]] void refuse_timm_name(const std::string& name, const std::string& cause);

}  // namespace extattn::model
