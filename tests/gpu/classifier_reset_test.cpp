// Run it from the folder that holds models/.
#include <extattn/classifier.h>
#include <gmock/gmock.h>

#include <array>

#include "tests/gpu/mock_cuda.h"

namespace extattn::testing {
namespace {

TEST(CudaClassifier, FailsAfterAResetAndWorksOnceItIsLoadedAgain) {
  const extattn_options options{.target = "cuda"};
  const std::array<std::uint8_t, 3> pixel{};
  const extattn_image image{pixel.data(), 1, 1};
  extattn_prediction prediction{};
  for (int round = 0; round < 2; ++round) {
    extattn_classifier* classifier = nullptr;
    ASSERT_EQ(extattn_load_classifier("models/cifar10.safetensors", nullptr, &options, &classifier),
              EXTATTN_OK);
    EXPECT_EQ(extattn_classify(classifier, &image, 1, 1, &prediction), EXTATTN_OK);
    mock_cuda::reset();
    EXPECT_EQ(extattn_classify(classifier, &image, 1, 1, &prediction), EXTATTN_DEVICE_ERROR);
    EXPECT_THAT(extattn_last_error(), ::testing::HasSubstr("the GPU was reset"));
    extattn_destroy_classifier(classifier);
  }
  EXPECT_EQ(mock_cuda::counts().misuses, 0);
}

}  // namespace
}  // namespace extattn::testing
