#include "pipelines/model/hub_cache.h"

#include <cstdlib>
#include <string>
#include <string_view>
#include <utility>

#include "pipelines/error.h"
#include "pipelines/importers/pretrained.h"
#include "pipelines/input_file.h"

namespace extattn::model {
namespace {

namespace fs = std::filesystem;

// No shell gives these letters a meaning.
bool is_hub_word(std::string_view word) {
  constexpr std::string_view letters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
  return !word.empty() && word.find_first_not_of(letters) == std::string_view::npos &&
         word.front() != '.' && word.front() != '-';
}

fs::path variable(const char* name) {
  const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets it
  return value != nullptr ? value : "";
}

// As huggingface_hub chooses it.
fs::path cache_folder() {
  fs::path folder = "~/.cache/huggingface/hub";
  for (const auto& [name, below] : {std::pair{"XDG_CACHE_HOME", "huggingface/hub"},
                                    {"HF_HOME", "hub"},
                                    {"HUGGINGFACE_HUB_CACHE", ""},
                                    {"HF_HUB_CACHE", ""}}) {
    if (const fs::path value = variable(name); !value.empty()) folder = value / below;
  }
  return *folder.begin() == "~" ? variable("HOME") / folder.lexically_relative("~") : folder;
}

}  // namespace

fs::path find_model(const fs::path& model) {
  const std::string owner = model.parent_path();
  const std::string name = model.filename();
  if (is_there(model) || !is_hub_word(owner) || !is_hub_word(name) ||
      name.ends_with(".safetensors")) {
    return model;
  }
  const fs::path stored = cache_folder() / ("models--" + owner + "--" + name);
  if (const fs::path main = stored / "refs/main"; is_there(main)) {
    const std::string commit = naming(main, [&] { return read_text_file(main); });
    fs::path folder = stored / "snapshots" / commit.substr(0, commit.find_first_of(" \r\n"));
    if (is_there(folder / kConfigFile) && is_there(folder / kWeightsFile)) return folder;
  }
  throw Error(model.string() +
              ": there is no such file, and no such model in the Hugging Face cache. To download "
              "it, run: hf download " +
              model.string() + " --include \"*.json\" --include " + kWeightsFile);
}

}  // namespace extattn::model
