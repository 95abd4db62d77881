// What only a GPU target has. The tests of the forms run on it too.
#include <gmock/gmock.h>
#include <gpu_kernels.h>

#include "runtime/api/hardware.h"
#include "runtime/api/operator_handle.h"
#include "tests/support/attention_case.h"

namespace extattn::testing {
namespace {

namespace gpu = runtime::gpu;
using runtime::Status;
using ::testing::HasSubstr;

// A device that offers one tile of each kind, whatever the shape.
class OneTile final : public gpu::Device {
 public:
  OneTile(gpu::Device& device, size_t index) : device_(&device), kernels_(device.kernels()) {
    kernels_.attention_tiles = kernels_.attention_tiles.subspan(index, 1);
    kernels_.layer_tiles = kernels_.layer_tiles.subspan(index % kernels_.layer_tiles.size(), 1);
  }

  [[nodiscard]] const gpu::Kernels& kernels() const override { return kernels_; }
  [[nodiscard]] const gpu::Properties& properties() const override { return device_->properties(); }
  Status activate() override { return device_->activate(); }
  Status allocate(size_t bytes, void*& memory) override { return device_->allocate(bytes, memory); }
  void release(void* memory) override { device_->release(memory); }
  Status check_resident(const char* name, const void* pointer) override {
    return device_->check_resident(name, pointer);
  }
  Status copy(void* to, const void* from, size_t bytes, void* stream) override {
    return device_->copy(to, from, bytes, stream);
  }
  Status wait(void* stream) override { return device_->wait(stream); }
  Status launch(const gpu::Launch& launch, void* stream) override {
    return device_->launch(launch, stream);
  }

 private:
  gpu::Device* device_;
  gpu::Kernels kernels_;
};

class Gpu : public AttentionTest {
 protected:
  static gpu::Device& device() {
    runtime::Hardware hardware;
    EXPECT_EQ(runtime::choose_hardware({.target = target_name()}, hardware), EXTATTN_OK);
    return *hardware.gpu;
  }

  static void expect_right_on(gpu::Device& other, AttentionCase test) {
    test.weights = Weights::per_call;
    const Operator op = test.create(with_threads(1));
    auto& handle = const_cast<extattn_operator&>(*op.get());
    ASSERT_EQ(gpu::make_engine(other, handle.form, nullptr, handle.engine), EXTATTN_OK);
    const Floats y = test.run(op).y;
    for (size_t sample = 0; sample < test.shape.batch; ++sample) {
      EXPECT_LE(error(test.sample_of(y, sample), test.expected(sample)), kTolerance) << test;
    }
  }
};
EXTATTN_ON_THE_GPU(Gpu);

TEST_P(Gpu, EveryTileMatchesTheReference) {
  for (size_t index = 0; index < device().kernels().attention_tiles.size(); ++index) {
    SCOPED_TRACE(index);
    OneTile one_tile(device(), index);
    for (int norm = EXTATTN_L2_SOFTMAX; norm <= EXTATTN_SLOT_SOFTMAX; ++norm) {
      AttentionCase test =
          random_case({2, between(130, 300), between(65, 140), between(65, 120), 0});
      test.memory.norm = static_cast<extattn_norm>(norm);
      test.memory.heads = 2;
      test.memory.scale_by_tokens = coin();
      draw_memory(test, true);
      draw_mask(test);
      test.y_channels_first = norm % 2 == 1;
      test.layout = test.y_channels_first ? Layout::channels_first : Layout::tokens_first;
      expect_right_on(one_tile, test);
    }
    expect_right_on(one_tile, random_case({2, 150, 140, 0, 2}));
  }
}

TEST_P(Gpu, ABatchTooLargeForOneGridIsCut) {
  // With only two slots, the scores of a few of so many samples would all but cancel.
  AttentionCase test = random_case({66'000, 2, 6, 4, 0});
  test.weights = Weights::per_sample;
  test.wants_attention = true;
  draw_memory(test);
  draw_mask(test);
  test.layout = Layout::reversed;
  expect_matches_reference(test);
}

TEST_P(Gpu, SelfAttentionGoesThroughTheQueriesInBlocks) {
  for (const size_t slots : {0, 8}) {
    AttentionCase test = random_case({2, 1100, 8, slots, 2});
    draw_mask(test);
    expect_matches_reference(test);
    test.window = 400;
    expect_matches_reference(test);
  }
}

TEST_P(Gpu, TakesArraysThatAreOnTheDevice) {
  const AttentionCase test = random_case({2, 100, 48, 20, 3});
  const Operator op = test.create(with_threads(1));
  const size_t bytes = test.x.size() * sizeof(float);
  extattn_call call{.batch = 2, .tokens = 100, .on_device = 1};
  ASSERT_EQ(extattn_workspace_size(op.get(), &call, &call.workspace_bytes), EXTATTN_OK);
  gpu::DeviceMemory memory(device());
  ASSERT_EQ(memory.assign((2 * bytes) + call.workspace_bytes + 1), EXTATTN_OK);
  auto* const floats = static_cast<float*>(memory.data());
  call.x = floats;
  call.y = floats + test.x.size();
  call.workspace = static_cast<std::byte*>(memory.data()) + (2 * bytes) + 1;
  ASSERT_EQ(device().copy(floats, test.x.data(), bytes, nullptr), EXTATTN_OK);
  ASSERT_EQ(extattn_run(op.get(), &call), EXTATTN_OK) << extattn_last_error();
  Floats y(test.x.size());
  ASSERT_EQ(device().copy(y.data(), call.y, bytes, nullptr), EXTATTN_OK);
  EXPECT_EQ(y, test.run(op).y);

  if (std::string_view(target_name()) != "cuda") return;
  call.x = test.x.data();
  EXPECT_EQ(extattn_run(op.get(), &call), EXTATTN_INVALID_ARGUMENT);
  EXPECT_THAT(extattn_last_error(), HasSubstr("x is not in the memory of GPU 0"));
}

TEST_P(Gpu, RefusesWhatIsPastItsLimits) {
  expect_matches_reference(random_case({1, 40, 8, 1024, 0}));
  EXPECT_EQ(random_case({1, 1, 1, 1025, 0}).create(with_threads(1)).status(), EXTATTN_UNSUPPORTED);
  EXPECT_THAT(extattn_last_error(), HasSubstr("on a GPU, slots must be at most 1024, not 1025"));

  AttentionCase narrow = random_case({1, 1, 1, 1, 0});
  narrow.precision = EXTATTN_INT8;
  EXPECT_EQ(narrow.create(with_threads(1)).status(), EXTATTN_UNSUPPORTED);
  EXPECT_THAT(extattn_last_error(), HasSubstr("runs only f32, not int8"));

  const extattn_call call{1, size_t{1} << 25};
  size_t bytes = 0;
  EXPECT_EQ(extattn_workspace_size(random_case({1, 1, 64, 8, 0}).create(with_threads(1)).get(),
                                   &call, &bytes),
            EXTATTN_UNSUPPORTED);
  EXPECT_THAT(extattn_last_error(), HasSubstr("one sample must span at most 1073741824 elements"));
}

TEST(NoGpu, AskingForCudaSaysWhyNotAndTheCpuStillWorks) {
  if (extattn_target_name(kCpuTargets) != std::string_view("cuda") ||
      extattn_target_runs_here("cuda") != 0) {
    GTEST_SKIP() << "this needs a build for CUDA on a machine without it";
  }
  const float one = 1;
  const extattn_ea_config config{1, 1, &one, &one};
  EXPECT_EQ(Operator(config, {.target = "cuda"}).status(), EXTATTN_UNSUPPORTED);
  EXPECT_THAT(extattn_last_error(),
              ::testing::AnyOf(HasSubstr("needs NVIDIA's driver"), HasSubstr("find a GPU"),
                               HasSubstr("compute capability")));
  EXPECT_EQ(Operator(config).status(), EXTATTN_OK);
}

}  // namespace
}  // namespace extattn::testing
