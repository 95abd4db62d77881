import contextlib
import os
import pty
import shutil
import subprocess

import pytest
from PIL import Image

import model_files
from paths import BIN, CAT, CIFAR_MODEL, ROOT


def test_run_prints_what_the_docs_show():
    shown = subprocess.run([ROOT / "run"], stdout=subprocess.PIPE, text=True, check=True, cwd=ROOT)
    assert shown.stdout.startswith("examples/cat.png: Egyptian cat ")
    assert shown.stdout in (ROOT / "docs/classify.md").read_text()


def test_the_readme_shows_what_its_photos_give(extattn):
    photos = (f"examples/{name}" for name in ("cat.png", "coffee.jpg", "camera.jpg"))
    shown = extattn("classify", *photos, "--top", 2, cwd=ROOT).stdout
    assert len(shown.splitlines()) == 3
    assert shown in (ROOT / "README.md").read_text()


def test_a_bundled_model_is_not_hidden_by_a_folder_of_photos(extattn, tmp_path):
    (tmp_path / "cifar10").mkdir()
    assert " cat 9" in extattn("classify", CAT, "--model", "cifar10", cwd=tmp_path).stdout
    shutil.copy(CIFAR_MODEL, tmp_path / "imagenet")
    assert " cat 9" in extattn("classify", CAT, "--model", "imagenet", cwd=tmp_path).stdout


def test_json_gives_the_top_classes_in_order(extattn):
    (line,) = extattn("classify", CAT, "--json", "--top", 9999, "--precision", "f32").lines
    probabilities = [entry["probability"] for entry in line["top"]]
    assert line["image"] == str(CAT)
    assert probabilities == sorted(probabilities, reverse=True)
    assert (len(probabilities), sum(probabilities)) == (1000, pytest.approx(1))
    assert extattn("classify", CAT, "--json", "--top", 2).lines[0]["top"] == line["top"][:2]


def test_a_folder_is_classified_in_order_whatever_the_threads(extattn, tmp_path):
    (tmp_path / "inner").mkdir()
    names = [f"{i:02}.JPG" for i in range(40)] + ["inner/no-extension"]
    for i, name in enumerate(names):
        side = 900 if i % 7 == 0 else 20
        Image.open(CAT).rotate(9 * i).resize((side, side)).save(tmp_path / name, "JPEG")
    for stray in (".DS_Store", "._00.JPG", "notes.txt"):
        (tmp_path / stray).write_text("stray")
    (tmp_path / "inner" / "loop").symlink_to(tmp_path)

    result = extattn("classify", "--model", "cifar10", tmp_path, "--json")
    assert result.status == 0
    assert [line["image"] for line in result.lines] == [str(tmp_path / name) for name in names]
    assert result.stderr == "extattn: files skipped because they are not images: 1\n"
    assert (
        result.stdout
        == extattn("classify", "--model", "cifar10", tmp_path, "--json", "--threads", 1).stdout
    )


def test_a_folder_without_images_is_an_error(extattn, tmp_path):
    result = extattn("classify", tmp_path)
    assert result.status == 1
    assert f"{tmp_path}: the folder holds no images" in result.stderr


def test_names_and_labels_stay_text(extattn, tmp_path):
    odd = '"%s\x1b[2J\n\u009b猫'
    metadata, tensors = model_files.read(CIFAR_MODEL)
    metadata["labels"][3] = odd
    model = model_files.write(tmp_path / "model", metadata, tensors)
    image = shutil.copy(CAT, tmp_path / odd)
    not_utf8 = shutil.copy(CAT, tmp_path / os.fsdecode(b"caf\xe9"))

    first, second = extattn("classify", image, not_utf8, "--model", model, "--json").lines
    assert (first["image"], first["top"][0]["label"]) == (str(image), odd)
    assert second["image"].endswith("caf\ufffd")
    spelt = r'"%s\x1b[2J\x0a\x9b猫'
    assert f"/{spelt}: {spelt} " in extattn("classify", image, "--model", model).stdout


def test_a_terminal_gets_a_progress_bar():
    terminal, device = pty.openpty()
    command = [BIN / "extattn", "classify", "--model", "cifar10", *[CAT] * 500, "--threads", "1"]
    drawn = b""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=device):
        os.close(device)
        with contextlib.suppress(OSError):
            while more := os.read(terminal, 4096):
                drawn += more
    assert b"/500" in drawn
    assert drawn.endswith(b"\r\x1b[K")


def test_output_that_cannot_be_written_is_a_failure():
    result = subprocess.run(
        ["sh", "-c", '"$0" info > /dev/full', BIN / "extattn"], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (1, "extattn: cannot write the output\n")


def test_eval_scores_a_folder_per_class(extattn, tmp_path):
    for name in ("cat/1.png", "cat/2.png", "cat/3.png", "truck/1.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(CAT, tmp_path / name)
    result = extattn("eval", "--model", "cifar10", tmp_path, "--json", "--top", 10)
    assert result.status == 0
    assert result.lines[0].items() >= {"images": 4, "failed": 0, "top1": 0.75, "top10": 1}.items()
    assert "top-1 75.00%" in extattn("eval", "--model", "cifar10", tmp_path).stdout

    (tmp_path / "cat" / "4.png").touch()
    result = extattn("eval", "--model", "cifar10", tmp_path, "--json")
    assert result.status == 1
    assert result.lines[0].items() >= {"images": 4, "failed": 1, "top1": 0.75}.items()

    (tmp_path / "truck").rename(tmp_path / "lion")
    result = extattn("eval", "--model", "cifar10", tmp_path)
    assert (result.status, result.stdout) == (1, "")
    assert "lion: the model has no class of this name" in result.stderr
    assert (
        "expected a folder for each class"
        in extattn("eval", "--model", "cifar10", tmp_path / "cat").stderr
    )


def test_bench_times_the_model_and_the_workloads(extattn):
    lines = extattn("bench", "--json", "--seconds", 0).lines
    assert {"model", "vit-base", "hybrid-batch"} <= {line["name"] for line in lines}
    assert all(0 < line["min_ms"] <= line["median_ms"] <= line["p90_ms"] for line in lines)


# The default model is unsure of the cat, so bytes move its probability by about 0.02. It has the
# tolerance of int8 on NEON and Hexagon.
@pytest.mark.parametrize(
    ("model", "precision", "tolerance"),
    [
        ("cifar10", "bf16", 0.01),
        ("cifar10", "int8", 0.01),
        ("imagenet", "bf16", 0.01),
        ("imagenet", "int8", 5e-2),
    ],
)
def test_narrow_precisions_agree_with_f32(extattn, targets, model, precision, tolerance):
    command = ("classify", CAT, "--model", model, "--json", "--top", 1)
    (want,) = extattn(*command).lines[0]["top"]
    for target in set(targets) - {"cuda"}:
        (got,) = extattn(*command, "--precision", precision, "--target", target).lines[0]["top"]
        assert got["label"] == want["label"]
        assert got["probability"] == pytest.approx(want["probability"], abs=tolerance)


def test_info_names_the_kernels_of_each_precision(extattn):
    (info,) = extattn("info", "--json", "--target", "baseline").lines
    assert info["kernels"] == {"f32": "baseline", "bf16": "baseline", "int8": "baseline"}


def test_info_names_the_chosen_target(extattn, targets):
    assert extattn("info", "--json").lines[0]["target"] == targets[0]
    assert "chosen   baseline" in extattn("info", "--target", "baseline").stdout


@pytest.mark.parametrize("command", ["classify", "eval", "bench", "info"])
def test_help(extattn, command):
    assert command in extattn("--help").stdout
    result = extattn(command, "--help")
    assert result.status == 0
    assert "--json" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "subcommand is required"),
        (["paint"], "paint"),
        (["classify"], "images is required"),
        (["classify", CAT, "--\x1b[2J"], r"--\x1b[2J"),
        (["eval", "one", "two"], "two"),
        (["classify", CAT, "--top", 0], "--top"),
        (["classify", CAT, "--threads", -1], "--threads"),
        (["classify", CAT, "--precision", "f8"], "f8"),
        (["classify", CAT, "--target", "z80"], "target must be one of avx512, avx2, baseline"),
    ],
)
def test_wrong_usage(extattn, arguments, message):
    result = extattn(*arguments)
    assert (result.status, result.stdout) == (2, "")
    assert message in result.stderr
