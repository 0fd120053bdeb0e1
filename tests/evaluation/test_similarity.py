import pytest
from fake_systems import TEXT, FakeModel, run, write_lines, write_report

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.options import Evaluation
from fairseq_mnmt.evaluation.report.text import findings

pytestmark = pytest.mark.slow

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@pytest.fixture(scope="module")
def encoder():
    from sentence_transformers import SentenceTransformer

    try:
        return SentenceTransformer(ENCODER, device="cpu")
    except OSError:
        pytest.skip(f"needs {ENCODER} from the Hugging Face hub")


def test_monolingual_text_ranks_systems_and_copies_fail(encoder, tmp_path):
    write_lines(tmp_path / "mono.de", [*TEXT["de"][:6], ""])
    write_lines(tmp_path / "mono.fr", TEXT["fr"][6:10])
    text = {code: [*lines, ""] for code, lines in TEXT.items()}
    kinds = {"good": {}, "terse": {"drop": 0.6}, "copier": {"copies": "de-fr,fr-de"}, "stray": {}}
    models = {name: FakeModel(name, "en-de,en-fr", text=text, **x) for name, x in kinds.items()}
    models["stray"].translate = lambda lines, _: TEXT["en"][: len(lines)]
    settings = {"monopref": str(tmp_path / "mono"), "evaluations": list(Evaluation)}
    results, scored = run(tmp_path, *models.values(), encoder=ENCODER, **settings)

    cells = (x for x in results.cells if x.evaluation is Evaluation.SIMILARITY)
    scores = {x.system: x.scores["similarity"].score for x in cells if x.route == ("de", "fr")}
    german, french = (encoder.encode(TEXT[x][:6], normalize_embeddings=True) for x in ("de", "fr"))
    assert scores["good"] == pytest.approx(100 * (german * french).sum(axis=1).mean(), abs=0.01)
    assert scores["good"] > scores["terse"] > scores["copier"] == scores["stray"] == 0
    assert "similarity: good leads" in findings(results)[0]
    write_report(results, scored, tmp_path / "report")
    assert (tmp_path / "report/tables/monolingual/similarity.similarity.csv").exists()


def test_an_encoder_that_cannot_be_loaded_is_named(tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(MnmtError, match=r"--encoder: .*empty cannot be loaded"):
        run(
            tmp_path,
            FakeModel("a"),
            evaluations=[Evaluation.SIMILARITY],
            encoder=f"{tmp_path}/empty",
        )
