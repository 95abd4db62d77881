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
  require_finite(logits);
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
                       const runtime::Hardware& hardware)
    : target_(hardware.cpu.target) {
  ModelSource source(model);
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

std::vector<float> Classifier::prepare(const Photo& photo, const runtime::Team& team) const {
  using runtime::Rows;
  using runtime::view;
  const Preprocessing& steps = config_.preprocessing;
  std::vector<std::uint8_t> resized = frame(photo, steps.input, team);
  const std::size_t pixels = resized.size() / kColours;
  std::vector<float> input(resized.size());
  target_->standardise(view(Rows<std::uint8_t>{resized.data(), kColours}, kColours, pixels),
                       view(steps.mean.data(), kColours), view(steps.deviation.data(), kColours),
                       view(Rows<float>{input.data(), kColours}, kColours, pixels));
  return input;
}

std::vector<Prediction> Classifier::classify(const Photo& photo, std::size_t top,
                                             Workspace& workspace, const runtime::Team& team,
                                             std::vector<float>* attention) const {
  const std::size_t classes = config_.labels.size();
  const Network::Summary& summary = network_->summary();
  const std::size_t before_attention = classes + summary.embedding_floats;
  std::vector<float> output(attention != nullptr ? before_attention + summary.attention_floats
                                                 : classes);
  network_->run(prepare(photo, team), output, workspace, team, nullptr);
  if (attention != nullptr)
    attention->assign(output.data() + before_attention, output.data() + output.size());
  return likeliest(*target_, config_.architecture.scores, {output.data(), classes}, top);
}

std::vector<float> Classifier::embed(const Photo& photo, Workspace& workspace,
                                     const runtime::Team& team) const {
  std::vector<float> output(config_.labels.size() + network_->summary().embedding_floats);
  network_->run(prepare(photo, team), output, workspace, team, nullptr);
  output.erase(output.begin(), output.begin() + std::ssize(config_.labels));
  require_finite(output);
  return output;
}

}  // namespace extattn::model
