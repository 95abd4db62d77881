// Run it from the folder that holds models/.
#include "pipelines/model/classifier.h"

#include "pipelines/error.h"
#include "tests/support/on_each_target.h"

namespace extattn::testing {
namespace {

class GpuClassifier : public OnEachTarget {
 protected:
  static Floats outputs_on(const char* name, const Floats& image) {
    runtime::Hardware hardware;
    check(runtime::choose_hardware({.target = name}, hardware));
    const model::Classifier classifier("models/cifar10.safetensors", {}, hardware);
    // The logits and the embedding.
    Floats outputs(classifier.config().labels.size() +
                   classifier.network().summary().embedding_floats);
    Workspace workspace;
    const size_t classes = classifier.config().labels.size();
    classifier.network().run(
        image, {std::span(outputs).first(classes), std::span(outputs).subspan(classes)}, workspace,
        {});
    return outputs;
  }
};
EXTATTN_ON_THE_GPU(GpuClassifier);

TEST_P(GpuClassifier, GivesWhatTheCpuGives) {
  const Floats image = normal(size_t{32} * 32 * kColours);
  const Floats want = outputs_on(nullptr, image);
  EXPECT_LE(error({outputs_on(target_name(), image), want.size()}, {want, want.size()}),
            kTolerance);
}

}  // namespace
}  // namespace extattn::testing
