#include <filesystem>

#include "pipelines/command/commands.h"

namespace extattn::command {

std::string bundled_model(std::string_view name) {
  std::error_code ignored;
  const auto program = std::filesystem::read_symlink("/proc/self/exe", ignored);
  return (program.parent_path() / EXTATTN_MODELS_DIR / name)
      .lexically_normal()
      .concat(".safetensors");
}

}  // namespace extattn::command
