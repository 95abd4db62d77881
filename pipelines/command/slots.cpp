#include "pipelines/command/slots.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <functional>
#include <map>
#include <ranges>

#include "pipelines/error.h"
#include "pipelines/image/read_image.h"
#include "pipelines/image/sheet.h"

namespace extattn::command {
namespace {

using model::Memory;
using std::size_t;
using Summary = model::Network::Summary;

// One slot's weight on each patch. A class token has no place on the photo.
std::vector<float> heat_of(const Memory& memory, size_t head, size_t slot,
                           std::span<const float> attention) {
  const model::Size grid = memory.tokens.pixels();
  std::vector<float> heat(grid.area());
  for (size_t i = 0; i < heat.size(); ++i) {
    const size_t row = memory.tokens.row_of(i % grid.width, i / grid.width);
    heat[i] = attention[memory.offset + (((row * memory.heads) + head) * memory.slots) + slot];
  }
  return heat;
}

// image::is_sheet knows a sheet by this ending.
std::string sheet_name(std::string name, const Memory& memory, size_t head) {
  name += ".block" + std::to_string(memory.block);
  if (memory.heads > 1) name += ".head" + std::to_string(head);
  return name;
}

// The photo, and then the slots.
constexpr image::Sheet::Layout kChiefLayout{.tiles = 6, .tile_side = 320, .has_colour_bar = true};

// A slot adds its value to each patch, times its weight there. What it adds to all alike tells
// nothing of the photo, so slots are ranked by how much that varies.
void draw_chief_slots(image::Sheet& sheet, std::span<const std::uint8_t> photo,
                      const Memory& memory, std::span<const float> attention) {
  struct Slot {
    std::string label;
    std::vector<float> heat;
    double effect;
  };
  std::vector<Slot> slots;
  double average = 0;
  for (const auto& [index, length] : std::views::enumerate(memory.value_lengths)) {
    const size_t head = index / memory.slots;
    const size_t slot = index % memory.slots;
    const std::vector<float> heat = heat_of(memory, head, slot, attention);
    const double mean =
        std::ranges::fold_left(heat, 0.0, std::plus{}) / static_cast<double>(heat.size());
    double squares = 0;
    for (const float weight : heat) squares += std::pow(weight - mean, 2);
    slots.push_back({memory.heads > 1 ? std::format("{}:{}", head, slot) : std::to_string(slot),
                     heat, length * std::sqrt(squares)});
    average += mean / static_cast<double>(memory.value_lengths.size());
  }
  std::ranges::stable_sort(slots, std::greater{}, &Slot::effect);
  slots.resize(std::min(slots.size(), kChiefLayout.tiles - 1));

  std::vector<float> shown;
  for (Slot& slot : slots) {
    for (float& weight : slot.heat) weight = average > 0 ? static_cast<float>(weight / average) : 0;
    shown.append_range(slot.heat);
  }
  const image::Sheet::Scale scale = std::ranges::minmax(shown);
  sheet.draw_photo(0, photo);
  for (const auto& [place, slot] : std::views::enumerate(slots)) {
    sheet.draw(place + 1, photo, slot.heat, memory.tokens.pixels(), slot.label, scale);
  }
  sheet.draw_colour_bar(scale);
}

}  // namespace

std::unique_ptr<MapFolder> prepare_maps(const model::Classifier& classifier,
                                        const Options& options) {
  if (options.maps.empty()) return nullptr;
  if (classifier.network().summary().memories.empty()) {
    throw Error(options.model +
                ": it has no External Attention, so there are no memory slots to draw");
  }
  return std::make_unique<MapFolder>(options.maps);
}

std::vector<std::string> draw_maps(const model::Classifier& classifier, const Options& options,
                                   MapFolder& folder, const std::string& name,
                                   const std::string& photo_path,
                                   std::span<const float> attention) {
  const Summary& summary = classifier.network().summary();
  const model::Size input = classifier.config().preprocessing.input;
  const runtime::Target& target = *options.hardware.cpu.target;
  // The network may have needed far fewer pixels than a tile has.
  const image::Image photo = image::read_image(photo_path, 2 * kChiefLayout.tile_side);
  std::vector<std::string> paths;
  for (const Memory& memory : summary.memories) {
    image::Sheet sheet(target, input,
                       options.all_slots ? image::Sheet::Layout{memory.slots} : kChiefLayout);
    const auto small = classifier.frame(photo.pixels, sheet.tile_size());
    if (!options.all_slots) {
      draw_chief_slots(sheet, small, memory, attention);
      paths.push_back(folder.write(std::format("{}.block{}.top", name, memory.block), sheet));
      continue;
    }
    for (size_t head = 0; head < memory.heads; ++head) {
      for (size_t slot = 0; slot < memory.slots; ++slot) {
        sheet.draw(slot, small, heat_of(memory, head, slot, attention), memory.tokens.pixels(),
                   std::to_string(slot));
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
      slots_.push_back({&memory, i / memory.slots, i % memory.slots});
    }
  }
}

void Favourites::consider(size_t index, std::span<const float> attention) {
  const auto rank = [](const Image& image) { return std::pair(-image.peak, image.index); };
  const std::scoped_lock lock(mutex_);
  for (auto& [memory, head, number, images] : slots_) {
    std::vector<float> heat = heat_of(*memory, head, number, attention);
    Image image{index, std::ranges::max(heat)};
    if (!options_->maps.empty()) image.heat = std::move(heat);
    const auto place = std::ranges::lower_bound(images, rank(image), {}, rank);
    images.insert(place, std::move(image));
    if (images.size() > options_->slot_images) images.pop_back();
  }
}

void Favourites::draw(const image::Listing& listing, MapFolder& folder) const {
  for (std::span rest(slots_); !rest.empty(); rest = rest.subspan(rest.front().memory->slots)) {
    const Slot& first = rest.front();
    const size_t each = first.images.size();
    image::Sheet sheet(*options_->hardware.cpu.target, classifier_->config().preprocessing.input,
                       {first.memory->slots * each, each});
    std::map<size_t, std::vector<std::uint8_t>> photos;
    size_t tile = 0;
    for (const Slot& slot : rest.first(first.memory->slots)) {
      for (const Image& image : slot.images) {
        std::vector<std::uint8_t>& photo = photos[image.index];
        if (const std::string path = listing.path(image.index); photo.empty()) {
          photo = naming(path, [&] {
            return classifier_->frame(image::read_image(path).pixels, sheet.tile_size());
          });
        }
        sheet.draw(tile++, photo, image.heat, slot.memory->tokens.pixels(),
                   std::to_string(slot.number));
      }
    }
    folder.write(sheet_name("slots", *first.memory, first.head), sheet);
  }
}

}  // namespace extattn::command
