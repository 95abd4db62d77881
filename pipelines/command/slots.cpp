#include "pipelines/command/slots.h"

#include <algorithm>
#include <map>

#include "pipelines/error.h"
#include "pipelines/image/read_image.h"
#include "pipelines/image/sheet.h"

namespace extattn::command {
namespace {

using model::Memory;
using std::size_t;
using Summary = model::Network::Summary;

// One slot's weight on each patch. A class token has no place on the photo.
std::vector<float> heat_of(const Summary& summary, const Memory& memory, size_t head, size_t slot,
                           std::span<const float> attention) {
  std::vector<float> heat(summary.grid.width * summary.grid.height);
  size_t token = summary.tokens - heat.size();
  for (float& weight : heat) {
    weight = attention[memory.offset + (((token++ * memory.heads) + head) * memory.slots) + slot];
  }
  return heat;
}

// image::is_sheet knows a sheet by this ending.
std::string sheet_name(std::string name, const Memory& memory, size_t head) {
  name += ".block" + std::to_string(memory.block);
  if (memory.heads > 1) name += ".head" + std::to_string(head);
  return name;
}

}  // namespace

std::unique_ptr<MapFolder> prepare_maps(const model::Classifier& classifier,
                                        const Options& options) {
  if (options.maps.empty()) return nullptr;
  if (classifier.network().summary().memories.empty()) {
    throw Error(options.model +
                ": it has only self-attention, so there are no memory slots to draw");
  }
  return std::make_unique<MapFolder>(options.maps);
}

std::vector<std::string> draw_maps(const model::Classifier& classifier, const Options& options,
                                   MapFolder& folder, const std::string& name,
                                   const model::Photo& photo, std::span<const float> attention) {
  const Summary& summary = classifier.network().summary();
  std::vector<std::string> paths;
  for (const Memory& memory : summary.memories) {
    image::Sheet sheet(*options.hardware.cpu.target, classifier.config().preprocessing.input,
                       memory.slots, 1);
    const auto small = classifier.frame(photo, sheet.tile_size());
    for (size_t head = 0; head < memory.heads; ++head) {
      for (size_t slot = 0; slot < memory.slots; ++slot) {
        sheet.draw(slot, small, heat_of(summary, memory, head, slot, attention), summary.grid,
                   slot);
      }
      paths.push_back(folder.write(sheet_name(name, memory, head), sheet));
    }
  }
  return paths;
}

Favourites::Favourites(const model::Classifier& classifier, const Options& options)
    : classifier_(&classifier), options_(&options) {
  if (options.slot_images == 0) return;
  for (const Memory& memory : classifier.network().summary().memories) {
    for (size_t i = 0; i < memory.heads * memory.slots; ++i) {
      slots_.push_back({memory, i / memory.slots, i % memory.slots});
    }
  }
}

void Favourites::consider(size_t index, std::span<const float> attention) {
  const Summary& summary = classifier_->network().summary();
  const auto rank = [](const Image& image) { return std::pair(-image.peak, image.index); };
  const std::scoped_lock lock(mutex_);
  for (auto& [memory, head, number, images] : slots_) {
    std::vector<float> heat = heat_of(summary, memory, head, number, attention);
    Image image{index, std::ranges::max(heat)};
    if (!options_->maps.empty()) image.heat = std::move(heat);
    const auto place = std::ranges::lower_bound(images, rank(image), {}, rank);
    images.insert(place, std::move(image));
    if (images.size() > options_->slot_images) images.pop_back();
  }
}

void Favourites::draw(const image::Listing& listing, MapFolder& folder) const {
  for (std::span rest(slots_); !rest.empty(); rest = rest.subspan(rest.front().memory.slots)) {
    const Slot& first = rest.front();
    const size_t each = first.images.size();
    image::Sheet sheet(*options_->hardware.cpu.target, classifier_->config().preprocessing.input,
                       first.memory.slots * each, each);
    std::map<size_t, std::vector<std::uint8_t>> photos;
    size_t tile = 0;
    for (const Slot& slot : rest.first(first.memory.slots)) {
      for (const Image& image : slot.images) {
        std::vector<std::uint8_t>& photo = photos[image.index];
        if (const std::string path = listing.path(image.index); photo.empty()) {
          photo = naming(path, [&] {
            return classifier_->frame(image::read_image(path).pixels, sheet.tile_size());
          });
        }
        sheet.draw(tile++, photo, image.heat, classifier_->network().summary().grid, slot.number);
      }
    }
    folder.write(sheet_name("slots", first.memory, first.head), sheet);
  }
}

}  // namespace extattn::command
