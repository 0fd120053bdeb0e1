"""Precisions, devices, and what happens where CTranslate2 or the device fails."""

import logging
import shutil
from pathlib import Path
from types import SimpleNamespace

import ctranslate2
import pytest
import torch
from models_for_tests import ARCHS

from fairseq_mnmt import MnmtError, Translator
from fairseq_mnmt.decoding import engine
from fairseq_mnmt.decoding.devices import Device
from fairseq_mnmt.decoding.engine import Engine
from fairseq_mnmt.decoding.options import EngineOptions
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.models.plain import PlainModel

EXPORT = Path(__file__).parents[1] / "fixtures" / "v1" / "export"
DE_EN = {"source": "de", "target": "en"}
HALVES = ["float16", "bfloat16"]
CPU, GPU = Device("cpu"), Device("cuda")
NO_CUBLAS = "RuntimeError: Library libcublas.so.12 is not found or cannot be loaded"

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


@pytest.fixture
def said(caplog):
    caplog.set_level(logging.INFO, "fairseq_mnmt")
    return caplog


@pytest.fixture
def gpu(monkeypatch):
    """torch claims to have a GPU. Nothing can be put on it."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5))
    card = SimpleNamespace(total_memory=16 * 2**30)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)


@pytest.fixture
def trials(gpu, monkeypatch):
    """Each trial on that GPU is listed here, and finds no cuBLAS."""
    made = []
    monkeypatch.setattr(engine, "try_translating", lambda *asked: made.append(asked) or NO_CUBLAS)
    engine.ctranslate2_fault.cache_clear()
    yield made
    engine.ctranslate2_fault.cache_clear()


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def load_on_torch(path, device, precision):
    if device == "cuda" and precision == "bfloat16" and torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("this GPU has no bfloat16")
    return Translator.load(path, engine="torch", device=device, precision=precision)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", HALVES)
def test_every_kind_of_model_scores_nearly_the_same_in_half_precision(
    babbler, lines, device, precision
):
    lstm = babbler("mnmt_cpg", backbone="lstm")
    for path in [*map(babbler, ARCHS), babbler(restrict_output=True), lstm, [babbler(), lstm]]:
        translators = load_on_torch(path, "cpu", "float32"), load_on_torch(path, device, precision)
        exact, half = (
            x.nbest(lines, 1, beam=2, max_len_b=6, raw=True, **DE_EN) for x in translators
        )
        # Random models have near ties, so some lines differ.
        same = [
            (a.score, b.score) for (a,), (b,) in zip(exact, half, strict=True) if a.text == b.text
        ]
        assert same and all(0 < abs(a - b) < 0.1 for a, b in same)


@pytest.mark.parametrize("precision", HALVES)
def test_a_beams_scores_are_added_up_in_float32(babbler, lines, precision):
    translator = Translator.load(babbler(), device="cpu", precision=precision)
    assert translator.engine_name == "torch"
    found = translator.nbest(lines[4:], 2, beam=2, length_penalty=0, **DE_EN)
    totals = torch.tensor([each.score for best in found for each in best])
    assert (totals.to(getattr(torch, precision)) != totals).all()


def test_the_trial_passes_where_ctranslate2_works():
    assert engine.try_translating(CPU, "int8_float32") is None


@pytest.mark.skipif(ctranslate2.get_cuda_device_count() > 0, reason="needs a machine with no GPU")
def test_a_real_failure_on_cuda_sends_an_export_to_the_cpu(gpu, said):
    assert Translator.load(EXPORT).translate(["Hund"], **DE_EN)[0]
    (line,) = said.messages
    assert line.startswith("decoding on the CPU, since CTranslate2 cannot run on cuda (")
    assert "CUDA" in line and "\n" not in line


def test_a_trial_that_is_killed_is_only_a_fault(monkeypatch):
    monkeypatch.setattr(engine, "_TRANSLATE", "import os; os.kill(os.getpid(), 9)")
    assert engine.try_translating(GPU, "float32") == "it crashed with status -9"


def test_auto_falls_back_to_torch_on_the_gpu_after_one_trial(trials, said):
    for device in (None, "cuda"):
        settled = Engine.of(EngineOptions(device=device)).settle(None)
        assert (settled.name, settled.device) == ("torch", GPU)
    line = f"decoding with torch, since CTranslate2 cannot run on cuda ({NO_CUBLAS})"
    assert said.messages == [line, line]
    assert trials == [(GPU, "float32")]


@pytest.mark.parametrize("options", [{"int8": True}, {"engine": "ctranslate2"}])
def test_what_needs_ctranslate2_moves_to_the_cpu_unless_told_not_to(trials, said, babbler, options):
    assert Translator.load(babbler(), **options).translate(["Hund"], **DE_EN)[0]
    assert said.messages == [
        f"decoding on the CPU, since CTranslate2 cannot run on cuda ({NO_CUBLAS})"
    ]
    for path in (babbler(), EXPORT):
        with pytest.raises(MnmtError, match=r"Use --device cpu, or .* nvidia-cublas-cu12"):
            Translator.load(path, device="cuda", **options)
        with pytest.raises(MnmtError, match=r"libcublas.* Use --precision float32, or"):
            Translator.load(path, precision="float16", **options)


@pytest.mark.parametrize(("int8", "compute_type"), [(False, "float16"), (True, "int8_float16")])
def test_a_gpu_that_works_gets_the_precision(gpu, said, monkeypatch, int8, compute_type):
    opened = []
    monkeypatch.setattr(engine, "ctranslate2_fault", lambda *_: None)
    monkeypatch.setattr(ctranslate2, "Translator", lambda _, *a, **k: opened.append((a, k)))
    model = Translator.load(EXPORT, int8=int8, precision="float16").model
    model.decoder(*model.directions)
    ((device, options),) = opened
    assert (device, options["compute_type"]) == (("cuda",), compute_type)
    assert Engine.of(EngineOptions()).settle(None).name == "ctranslate2"
    assert "since" not in said.text


def test_a_precision_that_the_device_lacks_is_refused(gpu, mnmt):
    with pytest.raises(MnmtError, match="The GPU cuda has no bfloat16"):
        Translator.load(EXPORT, precision="bfloat16")
    flags = ["-s", "de", "-t", "en", "--device", "cpu", "--precision", "float16"]
    assert mnmt("translate", EXPORT, *flags)[2] == (
        "error: CTranslate2 cannot run on cpu (it has no float16 there). "
        "Use --precision float32, or a checkpoint with --engine torch.\n"
    )


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (RuntimeError("CUDA failed with error out of memory"), "Free some memory"),
        (MemoryError("std::bad_alloc"), "Free some memory"),
        (RuntimeError("CUDA failed with error unspecified launch failure"), "--engine torch"),
        (RuntimeError("Resource temporarily unavailable"), "--engine torch"),
    ],
)
def test_a_sound_export_is_not_blamed_for_the_machine(monkeypatch, error, advice):
    monkeypatch.setattr(ctranslate2, "Translator", raising(error))
    with pytest.raises(MnmtError, match=f"^ctranslate2 failed on cpu .*{error}.*{advice}"):
        Translator.load(EXPORT, device="cpu").translate(["Hund"], **DE_EN)


def test_an_export_from_a_newer_ctranslate2_is_not_damaged(tmp_path):
    path = shutil.copytree(EXPORT, tmp_path / "export") / "de_to_en" / "model.bin"
    path.write_bytes(bytes([99]) + path.read_bytes()[1:])
    with pytest.raises(MnmtError, match=r"^ctranslate2 failed .* binary version v99"):
        Translator.load(tmp_path / "export").translate(["Hund"], **DE_EN)


def test_an_export_that_may_not_be_read_is_not_damaged(monkeypatch):
    translator = Translator.load(EXPORT)
    monkeypatch.setattr(Path, "open", raising(PermissionError(13, "Permission denied", "file")))
    with pytest.raises(MnmtError, match=r"^file: Permission denied\.$"):
        translator.translate(["Hund"], **DE_EN)


@pytest.mark.parametrize("name", ["model.bin", "source_vocabulary.json", "target_vocabulary.json"])
@pytest.mark.parametrize("content", [None, b"", bytes(5000), b"<html>" * 900], ids=range(4))
def test_a_file_that_is_lost_or_overwritten_is_damage(tmp_path, name, content):
    path = shutil.copytree(EXPORT, tmp_path / "export") / "de_to_en" / name
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(MnmtError, match="is damaged"):
        Translator.load(tmp_path / "export").translate(["Hund"], **DE_EN)


@pytest.mark.parametrize("step", [(Network, "to"), (PlainModel, "start")])
def test_a_full_gpu_gets_one_line_from_torch_and_a_bug_its_traceback(babbler, monkeypatch, step):
    path = babbler()
    for error, expected, message in (
        (torch.OutOfMemoryError("CUDA out of memory.\nMore."), MnmtError, r"memory\)\. Free some"),
        (RuntimeError("CUDA error: no kernel image is available"), MnmtError, "mnmt doctor"),
        (RuntimeError("shapes differ"), RuntimeError, "shapes differ"),
    ):
        monkeypatch.setattr(*step, raising(error))
        with pytest.raises(expected, match=message):
            Translator.load(path, engine="torch").translate(["Hund"], **DE_EN)


@needs_gpu
@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("kind", ["auto", "torch", "ctranslate2"])
def test_a_gpu_translates_as_the_cpu_does(trained, demo_corpus, kind, precision):
    if kind == "ctranslate2" and (fault := engine.ctranslate2_fault(GPU, precision)):
        pytest.skip(fault)
    path, german = trained("mnmt_attn"), (demo_corpus / "test.de").read_text().splitlines()
    expected = Translator.load(path, device="cpu").translate(german, **DE_EN)
    translator = Translator.load(path, engine=kind, device="cuda", precision=precision)
    found = translator.translate(german, **DE_EN)
    assert sum(a == b for a, b in zip(found, expected, strict=True)) >= 0.95 * len(german)
