// Chooses the kernels of a generated operator for a CPU, by the rules of plan/cpu_costs.h that the
// runtime will choose by.
#pragma once

#include <set>

#include "generators/planner/cpu_tables.h"
#include "generators/planner/request.h"

namespace extattn::plan {

// Puts the schedule's tiles ahead of `others`, and ends with a tile of one vector.
inline void put_first(const Names& picked, std::vector<Tile> others, int lanes, ProductSet& set) {
  Tile last = set.tiles.back();
  std::erase(others, last);
  set.tiles.clear();
  for (const std::string& name : picked) {
    const Tile tile = tile_named(name, lanes);
    std::erase(others, tile);
    (tile.vectors == 1 ? last : set.tiles.emplace_back()) = tile;
  }
  set.tiles.insert(set.tiles.end(), others.begin(), others.end());
  set.tiles.push_back(last);
}

class CpuOperator {
 public:
  CpuOperator(const Request& request, const CpuTarget& target, Schedule& schedule)
      : request_(&request), build_{target, request.name}, lanes_(target.lanes) {
    Names searched = possible_tiles(target, 8);
    // The shipped tiles start with this one, so alone it could gain nothing.
    std::erase(searched, tile_name(target.sets.front().tiles.front(), target.lanes));
    const Names picked = schedule.declare_tiles(searched, possible_tiles(target, 0));
    if (!request.is("form", "sa")) declare_chunks(schedule);
    add_every_size();
    if (std::ranges::any_of(used_, is_paired) &&
        schedule.declare("paired", {{"true", "false"}}) == "false") {
      std::erase_if(build_.target.sets,
                    [](const ProductSet& set) { return is_paired(set.arithmetic); });
      used_.clear();
      add_every_size();
    }
    const bool prefetches = target.architecture != "x86" ||
                            schedule.declare("prefetches", {{"true", "false"}}) == "true";
    build_.product_parameters = {
        "activations=false", request.is("form", "hybrid") ? "residuals=true" : "residuals=false",
        prefetches ? "prefetches=true" : "prefetches=false"};
    keep_used_sets(picked);
    if (used_.size() > 1)
      need({"quantise_tokens", "quantise_weights", "size_limits", "weight_sizes"});
    build_.kernels = kernels_;
  }

  [[nodiscard]] const CpuBuild& build() const { return build_; }

 private:
  void need(const Names& kernels) { kernels_ = kernels_ + kernels; }

  void declare_chunks(Schedule& schedule) {
    Names all;
    Names searched{"auto"};
    for (size_t tokens = kTokenGroup; tokens <= kMostVectors * lanes_; tokens += kTokenGroup) {
      all.push_back(std::to_string(tokens));
      if (tokens <= 64 || tokens % 64 == 0 || tokens == 96) searched.push_back(all.back());
    }
    const std::string chosen = schedule.declare("chunk_tokens", {searched, all});
    if (chosen != "auto") build_.chunk_tokens = chosen;
  }

  // A free size stands for one on each side of every rule.
  void add_every_size() {
    const std::vector<size_t> sizes{1,
                                    kLeastBf16Width / 2,
                                    kLeastInt16Inputs,
                                    kLeastBf16Width,
                                    kLeastInt8Width,
                                    kLeastPairedWidth,
                                    2 * lanes_,
                                    (8 * lanes_) + 1,
                                    8 * lanes_,
                                    kMostInt8Inputs + 1};
    for (const size_t factor : sizes) {
      for (const size_t slots : sizes) {
        runtime::Form form;
        try {
          form = request_->form(factor, slots);
        } catch (const std::invalid_argument&) {
          continue;  // it is past a limit
        }
        if (form.external) add(*form.external, sizes);
        if (form.self) add(*form.self);
      }
    }
    if (request_->is("form", "hybrid")) need({"split_frequencies"});
  }

  void add_product(size_t outputs, size_t inputs, bool takes_tokens, bool may_pair = true) {
    const auto add_choice = [&](bool pairs) {
      const auto group_of = [&](Arithmetic arithmetic) {
        const auto set = std::ranges::find(build_.target.sets, arithmetic, &ProductSet::arithmetic);
        return set != build_.target.sets.end() && (pairs || !is_paired(arithmetic)) ? set->group
                                                                                    : 0;
      };
      const Arithmetic chosen = choose_arithmetic(request_->precision(), outputs, inputs, group_of);
      used_.insert(chosen);
      if (takes_tokens && quantises_rows(inputs, group_of(chosen), lanes_)) need({"quantise_rows"});
      return chosen;
    };
    // On AVX-512, only some makers' CPUs pair.
    if (add_choice(may_pair) == Arithmetic::paired_int16) add_choice(false);
  }

  void add_rows(size_t outputs) {
    need({"linear_to_rows"});
    if (outputs % lanes_ != 0) need({"copy_live"});
  }

  void add(const runtime::ExternalForm& form, const std::vector<size_t>& fewer_slots) {
    add_product(form.memory_slots(), form.inputs(), true);
    add_product(form.outputs(), form.memory_slots(), false, form.steps.has_column_step);
    need({"gather", "linear_to_block", "rescale"});
    if (takes_dot_products(form.memory_slots(), form.inputs(), lanes_)) need({"dot_products"});
    turns_results(form.outputs(), lanes_) ? need({"scatter"}) : add_rows(form.outputs());
    if (request_->is("call_options", "true")) {
      need({"scatter", "copy_live", "gate", "gate_channels_first"});
      for (const size_t slots : fewer_slots)
        add_product(form.outputs(), std::min(slots, form.memory_slots()), false,
                    form.steps.has_column_step);
    }
    const size_t tokens = request_->size("tokens");
    const bool has_short = request_->is("form", "ea") && is_short(tokens, lanes_);
    if (has_short) need({"weigh_short_samples"});
    if (has_short && tokens != 0) return;
    const Kept kept = kept_for(form.steps);
    need({weigh_kernel(static_cast<size_t>(kept), false)});
    if (request_->precision() != Arithmetic::plain)
      need({weigh_kernel(static_cast<size_t>(kept), true)});
    if (form.steps.has_column_step) need({"column_logsumexp"});
    if (kept == Kept::logits) need({"final_weights"});
    if (divides_rows(form.steps)) need({"rescale_and_divide"});
  }

  void add(const runtime::SelfForm& form) {
    add_product(3 * form.channels, form.channels, true);
    add_rows(3 * form.channels);
    add_rows(form.channels);
    need({"gather", "turn", "attend", "finish_attention", "to_bfloats", "to_bfloat_rows"});
  }

  // Plain f32 stays, for outliers and for a CPU that lacks an instruction. To keep the operator
  // small, self-attention gets one tile, and so does a set that only stands in for another.
  // With several targets, each leaves out its widest tile.
  void keep_used_sets(const Names& picked) {
    const bool stands_in =
        !used_.contains(Arithmetic::plain) && !used_.contains(Arithmetic::paired);
    used_.insert(Arithmetic::plain);
    for (ProductSet& set : build_.target.sets) {
      const bool attends =
          !request_->is("form", "ea") &&
          (set.arithmetic == Arithmetic::plain || request_->precision() != Arithmetic::plain);
      std::erase_if(set.attend_tiles, [&](Tile tile) { return !attends || tile.vectors != 2; });
      if (!used_.contains(set.arithmetic)) {
        set.tiles.clear();
      } else if (set.arithmetic == Arithmetic::plain && stands_in) {
        set.tiles = {set.tiles.back()};
      } else if (!picked.empty()) {
        put_first(picked, {}, build_.target.lanes, set);
      } else if (request_->targets.size() > 1) {
        std::erase_if(set.tiles, [](Tile tile) { return tile.vectors > 2; });
      }
    }
    std::erase_if(build_.target.sets, [](const ProductSet& set) {
      return set.tiles.empty() && set.attend_tiles.empty();
    });
  }

  const Request* request_;
  CpuBuild build_;
  size_t lanes_;
  Names kernels_;
  std::set<Arithmetic> used_;
};

}  // namespace extattn::plan
