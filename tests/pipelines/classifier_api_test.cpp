// Run it from the root of the checkout.
#include <extattn/classifier.h>
#include <gmock/gmock.h>

#include <array>
#include <cstring>
#include <map>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "tests/support/guarded.h"

namespace extattn::testing {
namespace {

using ::testing::HasSubstr;

constexpr size_t kWidth = 37;
constexpr size_t kHeight = 21;

class ClassifierApi : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(extattn_load_classifier("tests/pipelines/fixtures/version2.safetensors", nullptr,
                                      nullptr, &classifier),
              EXTATTN_OK);
  }
  void TearDown() override { extattn_destroy_classifier(classifier); }

  // `order` has a letter for each byte of a pixel. The last line has no padding.
  static std::vector<uint8_t> draw(std::string_view order, size_t line_bytes) {
    std::vector<uint8_t> bytes((line_bytes * (kHeight - 1)) + (kWidth * order.size()), 77);
    for (size_t y = 0; y < kHeight; ++y) {
      for (size_t i = 0; i < kWidth * order.size(); ++i) {
        bytes[(y * line_bytes) + i] = ((i / order.size()) + (3 * y)) * order[i % order.size()];
      }
    }
    return bytes;
  }

  float best_logit(std::string_view order, extattn_pixel_format format, size_t padding) {
    const size_t line_bytes = (kWidth * order.size()) + padding;
    const Guarded pixels(draw(order, line_bytes), kEdges.front());
    const extattn_image image{pixels.data(), kWidth, kHeight, padding > 0 ? line_bytes : 0, format};
    extattn_prediction best{};
    EXPECT_EQ(extattn_classify(classifier, &image, 1, 1, &best), EXTATTN_OK);
    return best.logit;
  }

  extattn_classifier* classifier = nullptr;
};

TEST_F(ClassifierApi, NamesItsClasses) {
  EXPECT_EQ(extattn_class_count(classifier), 7);
  EXPECT_STREQ(extattn_class_label(classifier, 6), "g");
  EXPECT_EQ(extattn_class_label(classifier, 7), nullptr);
  EXPECT_EQ(extattn_class_label(nullptr, 0), nullptr);
}

struct Visited {
  std::map<std::string, std::string> metadata;
  std::map<std::string, std::vector<size_t>> shapes;
  int answer = 0;

  extattn_status read(const char* model) {
    const extattn_model_visitor visitor{this,
                                        [](void* self, const char* key, const char* value) {
                                          static_cast<Visited*>(self)->metadata[key] = value;
                                          return 0;
                                        },
                                        [](void* self, const char* name, const size_t* shape,
                                           size_t rank, const float* /*values*/) {
                                          static_cast<Visited*>(self)->shapes[name].assign(
                                              shape, shape + rank);
                                          return static_cast<Visited*>(self)->answer;
                                        }};
    return extattn_read_model(model, &visitor);
  }
};

TEST(ReadModel, GivesEachKindOfModelByTheFormatsNames) {
  for (const char* model : {"version1.safetensors", "timm", "transformers"}) {
    Visited visited;
    ASSERT_EQ(visited.read(("tests/pipelines/fixtures/" + std::string(model)).c_str()), EXTATTN_OK);
    EXPECT_EQ(visited.metadata["format"], "extattn-classifier");
    EXPECT_THAT(visited.metadata["architecture"], HasSubstr("sa_heads"));
    EXPECT_EQ(visited.shapes["head.bias"], std::vector<size_t>{7});
    EXPECT_EQ(visited.shapes["blocks.0.attention.qkv"].size(), 2);
  }
}

TEST(ReadModel, StopsWhenTheVisitorSaysSo) {
  Visited visited{.answer = 1};
  EXPECT_EQ(visited.read("tests/pipelines/fixtures/timm"), EXTATTN_INVALID_ARGUMENT);
  EXPECT_EQ(visited.shapes.size(), 1);
  const extattn_model_visitor none{};
  EXPECT_EQ(extattn_read_model("tests/pipelines/fixtures/timm", &none), EXTATTN_INVALID_ARGUMENT);
}

TEST_F(ClassifierApi, EachFormatGivesWhatRgbGives) {
  const float want = best_logit("rgb", EXTATTN_RGB, 0);
  EXPECT_NE(best_logit("bgr", EXTATTN_RGB, 0), want);
  for (const size_t padding : {0, 5}) {
    EXPECT_EQ(best_logit("rgb", EXTATTN_RGB, padding), want);
    EXPECT_EQ(best_logit("bgr", EXTATTN_BGR, padding), want);
    EXPECT_EQ(best_logit("rgbx", EXTATTN_RGBX, padding), want);
    EXPECT_EQ(best_logit("bgrx", EXTATTN_BGRX, padding), want);
    EXPECT_NE(best_logit("rgba", EXTATTN_RGBA, padding), want);
    EXPECT_EQ(best_logit("bgra", EXTATTN_BGRA, padding), best_logit("rgba", EXTATTN_RGBA, 0));
    EXPECT_EQ(best_logit("g", EXTATTN_GREY, padding), best_logit("ggg", EXTATTN_RGB, 0));
  }
}

TEST_F(ClassifierApi, ManyThreadsShareOne) {
  // Large enough that the library's own threads share the resizing too.
  constexpr size_t side = 300;
  std::vector<uint8_t> pixels(side * side * 4);
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = i * i / 999;
  std::array<extattn_image, 6> images{};
  for (size_t i = 0; i < images.size(); ++i) {
    images[i] = {pixels.data(), side - (30 * i), side, 4 * side, extattn_pixel_format(i)};
  }
  std::array<extattn_prediction, images.size()> want{};
  ASSERT_EQ(extattn_classify(classifier, images.data(), images.size(), 1, want.data()), EXTATTN_OK);

  std::vector<std::jthread> threads;
  threads.reserve(images.size());
  for (size_t first = 0; first < images.size(); ++first) {
    threads.emplace_back([&, first] {
      for (size_t round = 0; round < 10; ++round) {
        const size_t count = round % 2 == 0 ? 1 : images.size() - first;
        std::array<extattn_prediction, images.size()> got{};
        EXPECT_EQ(extattn_classify(classifier, &images[first], count, 1, got.data()), EXTATTN_OK);
        for (size_t i = 0; i < count; ++i) EXPECT_EQ(got[i].logit, want[first + i].logit);
      }
    });
  }
}

TEST_F(ClassifierApi, GivesEveryLogitInTheOrderOfTheClasses) {
  const std::vector<uint8_t> pixels = draw("rgb", 3 * kWidth);
  const extattn_image image{pixels.data(), kWidth, kHeight};
  const size_t classes = extattn_class_count(classifier);
  std::vector<float> logits(classes);
  std::vector<extattn_prediction> ranked(classes);
  EXPECT_EQ(extattn_logits(classifier, &image, 1, nullptr), EXTATTN_INVALID_ARGUMENT);
  ASSERT_EQ(extattn_logits(classifier, &image, 1, logits.data()), EXTATTN_OK);
  ASSERT_EQ(extattn_classify(classifier, &image, 1, classes, ranked.data()), EXTATTN_OK);
  for (const extattn_prediction& each : ranked) EXPECT_EQ(logits.at(each.index), each.logit);
}

TEST_F(ClassifierApi, EmbedsEachImageOrNone) {
  const std::vector<uint8_t> pixels = draw("rgb", 3 * kWidth);
  std::array<extattn_image, 2> images{{{pixels.data(), kWidth, kHeight}, {}}};
  const size_t size = extattn_embedding_size(classifier);
  std::vector<float> both(2 * size, 99);
  EXPECT_EQ(extattn_embed(classifier, images.data(), 2, both.data()), EXTATTN_INVALID_ARGUMENT);
  EXPECT_THAT(both, ::testing::Each(99));
  EXPECT_EQ(extattn_embed(classifier, images.data(), 1, nullptr), EXTATTN_INVALID_ARGUMENT);

  images[1] = images[0];
  ASSERT_EQ(extattn_embed(classifier, images.data(), 2, both.data()), EXTATTN_OK);
  EXPECT_THAT(both, ::testing::Each(::testing::Ne(99)));
  EXPECT_THAT(std::vector(both.data(), &both[size]),
              ::testing::ElementsAreArray(&both[size], size));
}

TEST(FindModel, RefusesAPathThatDoesNotFit) {
  std::array<char, 6> path{};
  EXPECT_EQ(extattn_find_model("tests", path.data(), 5), EXTATTN_INVALID_ARGUMENT);
  ASSERT_EQ(extattn_find_model("tests", path.data(), 6), EXTATTN_OK);
  EXPECT_STREQ(path.data(), "tests");
}

TEST_F(ClassifierApi, ARefusedCallWritesNothing) {
  const std::vector<uint8_t> pixels = draw("rgb", 3 * kWidth);
  const extattn_image good{pixels.data(), kWidth, kHeight};
  const auto expect_refused = [&](const extattn_image& second, size_t top, const char* cause) {
    const std::array images{good, second};
    std::array<extattn_prediction, 2> predictions{{{99}, {99}}};
    EXPECT_NE(extattn_classify(classifier, images.data(), 2, top, predictions.data()), EXTATTN_OK);
    EXPECT_THAT(extattn_last_error(), HasSubstr(cause));
    EXPECT_EQ(predictions[0].index, 99);
  };
  expect_refused(good, 0, "top must be from 1 to 7, not 0");
  expect_refused(good, 8, "top must be from 1 to 7, not 8");
  expect_refused({nullptr, 1, 1}, 1, "pixels is NULL");
  expect_refused({pixels.data(), 0, 1}, 1, "is empty");
  expect_refused({pixels.data(), SIZE_MAX, SIZE_MAX}, 1, "past the limit");
  expect_refused({pixels.data(), kWidth, kHeight, kWidth}, 1, "line_bytes must be");
  extattn_image unknown = good;
  std::memset(&unknown.format, 1, sizeof(unknown.format));
  expect_refused(unknown, 1, "format must be");
  EXPECT_EQ(extattn_classify(nullptr, &good, 1, 1, nullptr), EXTATTN_INVALID_ARGUMENT);
  EXPECT_EQ(extattn_classify(classifier, &good, 1, 1, nullptr), EXTATTN_INVALID_ARGUMENT);
  EXPECT_EQ(extattn_classify(classifier, nullptr, 0, 1, nullptr), EXTATTN_OK);
}

TEST_F(ClassifierApi, AFailedLoadNamesTheFile) {
  extattn_classifier* other = classifier;
  EXPECT_EQ(extattn_load_classifier("examples/cat.png", nullptr, nullptr, &other),
            EXTATTN_INVALID_ARGUMENT);
  EXPECT_STREQ(extattn_last_error(), "examples/cat.png: not a safetensors file");
  EXPECT_EQ(other, nullptr);
  EXPECT_EQ(extattn_load_classifier(nullptr, nullptr, nullptr, &other), EXTATTN_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace extattn::testing
