import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import extattn
import small_models
from paths import CAT
from programs import FROM_CHECKOUT, output_of

PHOTO = Image.open(CAT)
PIXELS = np.asarray(PHOTO)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    metadata = small_models.MODELS["hybrid blocks on a ViT"]
    return small_models.make(tmp_path_factory.mktemp("model"), metadata)


@pytest.fixture(scope="module")
def classifier(model):
    return extattn.Classifier(model[0], threads=2)


def test_the_default_model_sees_the_cat():
    classifier = extattn.Classifier()
    top = classifier(PIXELS, top=9999)
    assert top[0].label == "Egyptian cat"
    assert sorted(label for label, _ in top) == sorted(classifier.labels)
    assert sum(probability for _, probability in top) == pytest.approx(1)
    assert classifier(PIXELS) == top[:5]


@pytest.mark.parametrize("target", extattn.targets())
def test_logits(model, target):
    path, network = model
    got = extattn.Classifier(path, target=target).logits(PIXELS)
    np.testing.assert_allclose(got, network.logits(CAT), atol=1e-4)


@pytest.mark.parametrize("mode", ["RGB", "L", "P", "CMYK", "1", "RGBA"])
def test_a_pillow_image_in_any_mode(classifier, mode):
    image = PHOTO.convert(mode)
    assert classifier(image) == classifier(np.asarray(image.convert("RGB")))


def test_transparency_is_laid_on_white(classifier):
    rgba = np.dstack([PIXELS, np.full(PIXELS.shape[:2], 255, np.uint8)])
    rgba[:100, :, 3] = 0
    white = PIXELS.copy()
    white[:100] = 255
    assert classifier(rgba) == classifier(white)


def test_batches_and_threads_give_what_single_calls_give(classifier):
    images = [PIXELS, PIXELS[::-1], PIXELS[..., ::-1], PIXELS[5:90:2, 7:300]]
    want = [classifier(image.copy()) for image in images]
    assert classifier(images) == want
    assert classifier(np.stack(images[:3])) == want[:3]
    assert np.array_equal(classifier.logits(images)[3], classifier.logits(images[3]))
    assert (classifier([]), classifier.logits([]).shape) == ([], (0, 7))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(classifier, images * 8)) == want * 8


def test_a_batch_is_copied_a_part_at_a_time(classifier):
    upside_down = np.tile(PIXELS, (3, 3, 1))[::-1]
    want = classifier.logits(upside_down)
    tracemalloc.start()
    logits = classifier.logits([upside_down] * 60)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 15 * upside_down.nbytes
    assert np.array_equal(logits, np.tile(want, (60, 1)))


# The batch would take hours.
INTERRUPTED = """
import signal, numpy, extattn
signal.signal(signal.SIGALRM, signal.default_int_handler)
classifier, image = extattn.Classifier(), numpy.zeros((4000, 4000, 3), numpy.uint8)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    classifier([image] * 1_000_000)
except KeyboardInterrupt:
    print(len(classifier([image] * 3)))
"""


def test_ctrl_c_ends_a_batch_and_the_classifier_goes_on():
    assert output_of("-c", INTERRUPTED, env=FROM_CHECKOUT, timeout=60) == "3\n"


SHORT_OF_MEMORY = """
import resource, sys, numpy
from extattn import Classifier
image, failures = numpy.zeros((1500, 1500, 3), numpy.uint8)[::-1], 0
_, most = resource.getrlimit(resource.RLIMIT_AS)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
for room in range(int(sys.argv[1]), 1 << 30, 1 << 18):
    resource.setrlimit(resource.RLIMIT_AS, (used + room, most))
    try:
        Classifier()([image] * 2)
        break
    except MemoryError:
        failures += 1
print(0 < failures < 1000)
"""


# The first failure may be of a small allocation, which leaves no room for a first exception.
@pytest.mark.parametrize("first_room", [0, 20 << 10, 60 << 10])
def test_running_out_of_memory_raises_memory_error(first_room):
    printed = output_of("-c", SHORT_OF_MEMORY, str(first_room), env=FROM_CHECKOUT, timeout=60)
    assert printed == "True\n"


def test_labels_from_a_file(model, tmp_path):
    (tmp_path / "labels").write_text("\n".join("猫bcdefé"), encoding="utf-8")
    assert extattn.Classifier(model[0], labels=tmp_path / "labels").labels == tuple("猫bcdefé")


@pytest.mark.parametrize(
    ("image", "error", "cause"),
    [
        (PIXELS / 255, TypeError, "must be uint8"),
        (str(CAT), TypeError, "not a path"),
        (PIXELS.transpose(2, 0, 1), ValueError, "channels first"),
        (PIXELS[:0], ValueError, "is empty"),
        (np.zeros((1, 2**20 + 1), np.uint8), ValueError, "past the limit"),
    ],
)
def test_an_image_that_is_wrong(classifier, image, error, cause):
    with pytest.raises(error, match=cause):
        classifier(image)


def test_a_model_that_is_wrong(tmp_path):
    with pytest.raises(FileNotFoundError):
        extattn.Classifier(tmp_path / "absent")
    with pytest.raises(ValueError, match=r"cat\.png: not a safetensors file"):
        extattn.Classifier(CAT)
