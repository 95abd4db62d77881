#pragma once

#include <filesystem>

namespace extattn::model {

// A name such as timm/resnet18.a1_in1k gives that model's folder in the Hugging Face cache, or an
// error with the command that downloads it. A path that exists, or that is no such name, is kept.
std::filesystem::path find_model(const std::filesystem::path& model);

}  // namespace extattn::model
