#include "pipelines/model/classifier.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "pipelines/error.h"
#include "pipelines/model/framing.h"
#include "pipelines/model/labels.h"
#include "pipelines/model/model_source.h"
#include "runtime/common/view.h"

namespace extattn::model {
namespace {

namespace fs = std::filesystem;

void require_finite(std::span<const float> values) {
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    throw Error("the model's arithmetic overflowed on this image");
  }
}

std::vector<double> scores_of(const runtime::Target& target, Scores kind,
                              std::span<const float> logits) {
  std::vector<double> scores(logits.begin(), logits.end());
  if (kind == Scores::softmax) {
    auto in_place = runtime::view(scores.data(), scores.size());
    target.softmax(runtime::view(logits.data(), logits.size()), in_place, in_place);
  } else if (kind == Scores::sigmoid) {
    for (double& score : scores) score = 1 / (1 + std::exp(-score));
  }
  return scores;
}

std::vector<Prediction> likeliest(const runtime::Target& target, Scores kind,
                                  std::span<const float> logits, std::size_t top) {
  const std::vector<double> probabilities = scores_of(target, kind, logits);

  std::vector<Prediction> classes;
  classes.reserve(probabilities.size());
  for (std::size_t i = 0; i < logits.size(); ++i)
    classes.push_back({i, probabilities[i], logits[i]});
  top = std::min(top, classes.size());
  std::ranges::partial_sort(
      classes, classes.begin() + static_cast<std::ptrdiff_t>(top), {},
      [&](const Prediction& each) { return std::pair(-each.logit, each.index); });
  classes.resize(top);
  return classes;
}

}  // namespace

Classifier::Classifier(const fs::path& model, const fs::path& labels,
                       const runtime::Hardware& hardware, std::size_t size)
    : target_(hardware.cpu.target) {
  ModelSource source(model, size);
  config_ = source.config();
  why_headless_ = source.why_headless();
  if (!labels.empty()) {
    require_head();
    config_.labels = naming(labels, [&] { return read_labels(labels, config_.labels.size()); });
  }
  network_ = source.load(hardware);
}

void Classifier::require_head() const {
  if (config_.labels.empty()) throw Error(why_headless_, EXTATTN_UNSUPPORTED);
}

std::vector<std::uint8_t> Classifier::frame(const Photo& photo, Size size,
                                            const runtime::Team& team) const {
  return framed(*target_, config_.preprocessing, photo, size, team);
}

std::vector<float> Classifier::prepare(std::span<const Photo> photos,
                                       const runtime::Team& team) const {
  using runtime::Rows;
  using runtime::view;
  const Preprocessing& steps = config_.preprocessing;
  const auto& patches = config_.architecture.patches;
  const std::size_t pixels = steps.input.area();
  const std::size_t each = network_->summary().input_floats;
  std::vector<float> input(photos.size() * each);
  std::vector<float> uncut(patches ? pixels * kColours : 0);
  for (std::size_t i = 0; i < photos.size(); ++i) {
    std::vector<std::uint8_t> resized = frame(photos[i], steps.input, team);
    float* const own = &input[i * each];
    target_->standardise(
        view(Rows<std::uint8_t>{resized.data(), kColours}, kColours, pixels),
        view(steps.mean.data(), kColours), view(steps.deviation.data(), kColours),
        view(Rows<float>{patches ? uncut.data() : own, kColours}, kColours, pixels));
    if (patches) std::ranges::copy(cut_into_patches(uncut, steps.input, *patches), own);
  }
  return input;
}

std::vector<float> Classifier::logits(std::span<const Photo> photos, Workspace& workspace,
                                      const runtime::Team& team,
                                      std::vector<float>* attention) const {
  std::vector<float> all(photos.size() * config_.labels.size());
  Network::Results results{.logits = all};
  if (attention != nullptr) {
    attention->resize(network_->summary().attention_floats);
    results.attention = *attention;
  }
  network_->run(prepare(photos, team), results, workspace, team);
  require_finite(all);
  return all;
}

std::vector<Prediction> Classifier::classify(std::span<const Photo> photos, std::size_t top,
                                             Workspace& workspace, const runtime::Team& team,
                                             std::vector<float>* attention) const {
  const std::size_t classes = config_.labels.size();
  const std::vector<float> all = logits(photos, workspace, team, attention);
  std::vector<Prediction> predictions;
  for (std::size_t i = 0; i < photos.size(); ++i) {
    const std::vector<Prediction> own = likeliest(
        *target_, config_.architecture.scores, std::span(all).subspan(i * classes, classes), top);
    predictions.insert(predictions.end(), own.begin(), own.end());
  }
  return predictions;
}

std::vector<float> Classifier::embed(std::span<const Photo> photos, Workspace& workspace,
                                     const runtime::Team& team) const {
  std::vector<float> embeddings(photos.size() * network_->summary().embedding_floats);
  network_->run(prepare(photos, team), {.embeddings = embeddings}, workspace, team);
  require_finite(embeddings);
  return embeddings;
}

}  // namespace extattn::model
