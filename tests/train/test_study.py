"""bench/study, at a toy size."""

import functools
import json
import subprocess
from dataclasses import asdict, replace

import pytest
import torch
from tools import call, refusal

import extattn
from ea_study import claims, command, costs, designs, networks, provenance, training
from ea_study.designs import EA, MOBILEVIT, NONE, SA, VIT, Design
from ea_study.estimate import Estimate
from ea_study.records import Records
from ea_study.results import Results
from extattn.train.config import patch_stem
from extattn.train.data import Examples
from extattn.train.fit import Settings
from paths import BIN


@pytest.fixture
def outputs(tmp_path):
    return "--data", tmp_path / "data", "--page", tmp_path / "page"


@pytest.fixture
def toy_size(monkeypatch):
    narrow = {
        name: replace(
            vit, stem=patch_stem(24, 16), blocks=(replace(vit.blocks[0], mlp_channels=8),)
        )
        for name, vit in designs.VIT_B.items()
    }
    monkeypatch.setattr(costs, "VIT_B", narrow)
    smallest = functools.cache(lambda kind: networks.mobilevit("mobilevit_xxs", kind, 32, "ab"))
    monkeypatch.setattr(costs, "mobilevit", lambda name, kind, side, labels: smallest(kind))
    monkeypatch.setattr(networks, "TRAINED_MOBILEVIT_SIDE", 32)
    monkeypatch.setattr(costs, "ROUNDS", 1)
    monkeypatch.setattr(costs, "SECONDS", 0)
    monkeypatch.setattr(designs, "DEPTH", 1)
    monkeypatch.setattr(designs, "PATCH", 16)
    monkeypatch.setattr(training, "FINE_TUNING", replace(training.FINE_TUNING, epochs=1))
    monkeypatch.setattr(command, "clean_commit", lambda outputs: "abc1234")


def test_one_command_measures_what_is_missing_and_writes_the_page(
    colours, tmp_path, outputs, toy_size, capsys
):
    page, data = tmp_path / "page", tmp_path / "data"
    options = (*outputs, "--seeds", 0, "--program", BIN / "extattn")
    folders = ("--train", colours, "--test", colours, "--transfer", colours)
    call(command, *options, *folders)
    assert all(f"| {claim.text} | **" in page.read_text() for claim in claims.CLAIMS)
    assert "not been measured" not in page.read_text()
    assert {record["commit"] for record in Records(data).all} == {"abc1234"}

    first, *others = data.read_text().splitlines(keepends=True)
    data.write_text("".join(others))
    assert "1 runs are missing" in refusal(capsys, command, *options)[1]
    call(command, *options, *folders)
    *kept, again = data.read_text().splitlines(keepends=True)
    assert kept == others
    assert json.loads(again) | {"seconds": 0} == json.loads(first) | {"seconds": 0}

    (colours / "red/0.png").unlink()
    assert "on other images" in refusal(capsys, command, *options, *folders, "--seeds", 1)[1]


@pytest.mark.parametrize("line", ['{"part": "tra', "[1]"])
def test_damaged_data_is_named_and_kept(tmp_path, outputs, capsys, line):
    data = tmp_path / "data"
    data.write_text(line)
    assert f"{data} is not" in refusal(capsys, command, *outputs)[1]
    assert data.read_text() == line


def test_the_committed_page_is_what_its_data_gives(tmp_path):
    call(command, "--only", "page", "--page", tmp_path / "page")
    assert (tmp_path / "page").read_text() == command.PAGE.read_text()


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A repository that stands for extattn's, and a function that runs git in it."""
    root = tmp_path / "checkout"

    def git(*arguments):
        author = ("-c", "user.name=a", "-c", "user.email=a@example.org")
        return subprocess.check_output(["git", "-C", root, *author, *arguments], text=True).strip()

    (root / "bench").mkdir(parents=True)
    (root / "bench/study").write_text("code")
    for arguments in (("init",), ("add", "."), ("commit", "-m", "First")):
        git(*arguments)
    monkeypatch.setattr(provenance, "ROOT", root)
    monkeypatch.setattr(extattn, "__file__", str(root / "python/extattn/__init__.py"))
    return root, git


def test_the_studys_own_files_leave_a_commit_clean(checkout):
    root, git = checkout
    (root / "data").write_text("{}")
    assert git("rev-parse", "HEAD").startswith(provenance.clean_commit([root / "data"]))


@pytest.mark.parametrize("path", ["bench/study", "bench/new.py"])
def test_uncommitted_code_is_refused(checkout, tmp_path, outputs, capsys, path):
    (checkout[0] / path).write_text("changed")
    assert f"{path} is not committed" in refusal(capsys, command, *outputs)[1]
    assert not (tmp_path / "data").exists()


def test_a_package_from_elsewhere_is_refused(checkout, outputs, capsys, monkeypatch):
    monkeypatch.setattr(extattn, "__file__", "/elsewhere/extattn/__init__.py")
    assert "imported from outside" in refusal(capsys, command, *outputs)[1]


def test_a_commit_during_a_measurement_is_refused(checkout, tmp_path, outputs, capsys, monkeypatch):
    def sizes(records, program):
        checkout[1]("commit", "--allow-empty", "-m", "Second")
        yield {}

    monkeypatch.setattr(costs, "sizes", sizes)
    assert "has left commit" in refusal(capsys, command, *outputs, "--only", "sizes")[1]
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("design", "distinct", "seen"),
    [(Design(EA), 100, 200), (designs.SHORTER, 100, 140), (designs.ON_A_TENTH[EA], 10, 200)],
)
def test_a_design_gets_its_share_of_the_images_and_of_the_steps(design, distinct, seen):
    everything = Examples(torch.zeros(100), torch.arange(100) % 2, torch.arange(100))
    examples, settings = training.budgeted(design, everything, Settings(epochs=2))
    assert (len(examples.rows.unique()), len(examples) * settings.epochs) == (distinct, seen)


@pytest.mark.parametrize("kind", [NONE, *designs.KINDS])
def test_only_attention_mixes_the_small_vits_tokens(kind):
    blocks = networks.trainable(Design(kind), ["a", "b"]).blocks
    tokens = torch.randn(1, 16, designs.CHANNELS, requires_grad=True)
    blocks(tokens)[0, 0].square().sum().backward()
    assert tokens.grad[0, 1:].any() == (kind != NONE)


@pytest.mark.parametrize(
    ("values", "is_below"), [([1, 2], True), ([3, 5], None), ([8, 9], False), ([0], None)]
)
def test_a_figure_decides_only_when_clear_of_its_noise(values, is_below):
    assert Estimate.of(values).is_below(5) is is_below


def invented_top1(design, favourable):
    if design.kind == SA:
        return 0.8 if design.share_of_images == 1 else 0.6
    top1 = 0.8 if favourable else 0.75 + 0.02 * (design.heads == 16 or design.slots == 512)
    return top1 if design.share_of_images == 1 else top1 - (0.05 if favourable else 0.2)


def invented_results(tmp_path, favourable, noise=0.001, without_attention=None):
    """Figures that match every claim, or in which EA is no better and a larger memory is."""
    records, without_attention = Records(tmp_path / "absent"), without_attention or {}
    for design in designs.DESIGNS:
        for seed in (-1, 0, 1):
            if design.kind == NONE:
                top1 = without_attention.get(design.network, 0.2)
            else:
                top1 = invented_top1(design, favourable) + seed * noise
            frozen = 0.5 + (0.02 if favourable else -0.02) + seed * noise
            figures = {"part": "training", "top1": top1, "free": 0.5, "frozen": frozen}
            records.all.append(asdict(design) | figures)
    for kind in designs.VIT_B:
        wins = favourable and kind == EA
        for side, cost in zip(designs.VIT_B_SIDES, (0.43, 1) if wins else (1, 5), strict=True):
            size = dict.fromkeys(claims.MEMORY_MEASURES.values(), cost)
            size |= {"parameters": 79e6 if wins else 63e6, "multiply_adds": 12.1e9, "tokens": 1}
            for precision in designs.PRECISIONS:
                case = {"model": "ViT-B", "kind": kind, "side": side, "precision": precision}
                records.all.append(case | {"part": "sizes"} | size)
                records.all.append(case | {"part": "speed", "ms": [cost, cost]})
    for model in designs.MOBILEVITS:
        for kind, count in ((SA, 100), (EA, 80 if favourable else 95)):
            case = {"model": model, "kind": kind, "side": designs.MOBILEVIT_SIDE}
            counts = {"parameters": count, "multiply_adds": count}
            records.all.append(case | {"part": "sizes", "precision": "f32"} | counts)
    return Results(records)


@pytest.mark.parametrize(("favourable", "verdict"), [(True, "Holds"), (False, "Does not hold")])
def test_each_verdict_follows_the_data(tmp_path, favourable, verdict):
    results = invented_results(tmp_path, favourable)
    assert {claim.decide(results).verdict for claim in claims.CLAIMS} == {verdict}


def undecided(results):
    return [claim for claim in claims.CLAIMS if claim.decide(results).verdict == "Cannot tell"]


@pytest.mark.parametrize("favourable", [True, False])
@pytest.mark.parametrize("network", [VIT, MOBILEVIT])
def test_no_verdict_on_accuracy_where_attention_hardly_matters(tmp_path, network, favourable):
    results = invented_results(tmp_path, favourable, without_attention={network: 0.771})
    assert undecided(results) == [claim for claim in claims.CLAIMS if claim.trained == network]


@pytest.mark.parametrize("favourable", [True, False])
def test_no_verdict_on_accuracy_from_noisy_runs(tmp_path, favourable):
    results = invented_results(tmp_path, favourable, noise=0.1)
    assert claims.attention_matters(results, VIT)
    assert undecided(results) == [claim for claim in claims.CLAIMS if claim.trained]


def test_no_verdict_without_data(tmp_path):
    assert undecided(Results(Records(tmp_path / "absent"))) == claims.CLAIMS


@pytest.mark.parametrize(
    ("parts", "verdict"),
    [([True, False], "In part"), ([True, None], "Cannot tell"), ([False, None], "Does not hold")],
)
def test_parts_that_differ_give_one_verdict(parts, verdict):
    assert claims.Finding(parts, "").verdict == verdict
