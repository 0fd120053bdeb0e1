import pytest
from fake_systems import TEXT, write_lines

from fairseq_mnmt.cli.main import main
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation import suites
from fairseq_mnmt.evaluation.options import EvaluateOptions

PAPER_LANGUAGES = EvaluateOptions.ted_languages
FILLER = "one two three four five ."


def read_ted_set(paths, languages=PAPER_LANGUAGES):
    options = EvaluateOptions(models=["m"], destdir="d", ted=paths, ted_languages=languages)
    return suites.read_ted_set(options)


def write_table(path, rows):
    columns = ["talk_name", "es", *PAPER_LANGUAGES]
    body = ["\t".join(row.get(column, FILLER) for column in columns) for row in rows]
    return write_lines(path, ["\t".join(columns), *body])


def test_the_papers_filter_and_clean_up(tmp_path):
    escaped = {
        "en": "He said , &quot; it &apos;s salt &amp; pepper . &quot;",
        "fr": "J&apos; avais onze ans , et l&apos; été était long .",
        "es": "__NULL__",
    }
    dropped = [{"fi": "__NULL__"}, {"lt": f"{FILLER} _ _ NULL _ _"}, {"de": "x" * 19}]
    dev = write_table(tmp_path / "dev.tsv", [escaped, *dropped])
    test = write_table(tmp_path / "test.tsv", [{"de": "x" * 20}])
    segments = read_ted_set([dev, test]).segments
    assert tuple(segments) == PAPER_LANGUAGES
    assert segments["en"][0] == 'He said, "it\'s salt & pepper."'
    assert segments["fr"][0] == "J'avais onze ans, et l'été était long."
    assert segments["de"] == ["one two three four five.", "x" * 20]


def test_czech_keeps_its_numbers_quotes_and_hyphens(tmp_path):
    cells = ["Měl 3 psy od roku 2001 .", "Řekla „ pošli mi e - mail “ a šla"]
    table = write_table(tmp_path / "dev.tsv", [{"cs": cell} for cell in cells])
    assert read_ted_set([table]).segments["cs"] == [
        "Měl 3 psy od roku 2001.",
        "Řekla „pošli mi e-mail“ a šla",
    ]


def test_a_line_beyond_the_limit_is_refused(tmp_path):
    table = write_table(tmp_path / "dev.tsv", [{}, {"de": "x " * 50_001}])
    with pytest.raises(MnmtError, match=r"dev\.tsv, segment 2: .* 100,000 characters"):
        read_ted_set([table])


def test_the_real_sample_has_no_row_in_all_eight_languages(corpora):
    paths = sorted((corpora / "formats" / "ted_multi").glob("*.tsv"))
    with pytest.raises(MnmtError, match="--ted-languages"):
        read_ted_set(paths)
    french = read_ted_set(paths, ["en", "fr"]).segments["fr"]
    assert french[0].startswith("J'avais 11 ans, je me souviens qu'un matin")
    assert not any("&apos;" in line or "NULL" in line for line in french)


def test_evaluate_scores_on_the_set_and_keeps_it(tmp_path, capsys):
    rows = [{"de": line.replace(".", " .")} for line in TEXT["de"]]
    table = write_table(tmp_path / "talks.tsv", rows)
    outputs = write_lines(tmp_path / "system" / "fr-de.txt", TEXT["de"]).parent
    report = tmp_path / "report"
    assert main(["evaluate", str(outputs), "--ted", str(table), "--destdir", str(report)]) == 0
    assert "100.00" in capsys.readouterr().out
    assert (report / "ted.de").read_text().splitlines() == TEXT["de"]
