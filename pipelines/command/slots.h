// What the memory slots of a model attend to.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "pipelines/command/commands.h"
#include "pipelines/command/map_folder.h"
#include "pipelines/image/find_images.h"
#include "pipelines/model/classifier.h"

namespace extattn::command {

// Null unless --maps is given. Refuses a model with no slots.
std::unique_ptr<MapFolder> prepare_maps(const model::Classifier& classifier,
                                        const Options& options);

// Writes a sheet of each memory's chief slots or, with --all-slots, of each head's slots. It gives
// their paths, whose names begin with `name`.
std::vector<std::string> draw_maps(const model::Classifier& classifier, const Options& options,
                                   MapFolder& folder, const std::string& name,
                                   const std::string& photo_path, std::span<const float> attention);

// For each slot, the images in which one patch gets the most of its attention.
class Favourites {
 public:
  struct Image {
    std::size_t index;
    float peak;
    std::vector<float> heat;  // only if it will be drawn
  };

  struct Slot {
    const model::Memory* memory;
    std::size_t head;
    std::size_t number;
    std::vector<Image> images;  // the highest peak first
  };

  Favourites(const model::Classifier& classifier, const Options& options);

  // Threads may call this at once, and the order does not matter.
  void consider(std::size_t index, std::span<const float> attention);

  [[nodiscard]] const std::vector<Slot>& slots() const { return slots_; }

  // Writes a sheet for each head of each memory.
  void draw(const image::Listing& listing, MapFolder& folder) const;

 private:
  const model::Classifier* classifier_;
  const Options* options_;
  std::vector<Slot> slots_;
  std::mutex mutex_;
};

}  // namespace extattn::command
