"""A dictionary is learned from a data folder, and then serves wherever a model does."""

import asyncio
import csv
import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp.test_utils import TestClient, TestServer

from fairseq_mnmt import MnmtError, Translator, prepare
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.data import phrases
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.decoding.dictionary import Dictionary
from fairseq_mnmt.decoding.text.glossary import Glossary
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.serving.app import ServerSettings, make_app

# The hub is Spanish. Finnish is one step further out, and `xx` is made up.
CODES = ("es", "de", "zh", "xx", "fi")
WORDS = [
    line.split(",")
    for line in """\
perro,Hund,狗,+kwa,koira
gato,Katze,猫,mi'su,kissa
casa,Haus,房子,kiye,talo
agua,Wasser,水,haye,vesi
verde,grün,绿色,tsuri,vihreä
grande,groß,大,ampa,iso
duerme,schläft,睡觉,kutsu,nukkuu
caminando,gehend,走路,yeika,kävellen
ayer,gestern,昨天,takai,eilen
escuela,Schule,学校,takwa,koulu
puerta,Tür,门,kiteni,ovi
canta,singt,唱歌,kwika,laulaa
mañana,morgen,明天,uxa,huomenna
fin de semana,Wochenende,周末,tuka,viikonloppu
perro caliente,Würstchen,热狗,wai,nakki
caliente,heiß,烫,xuka,kuuma""".splitlines()
]
PAIRS = "es-de,es-zh,es-xx,de-fi"


def say(meaning, code):
    words = [WORDS[index][CODES.index(code)] for index in meaning]
    text = "".join(words) + "。" if code == "zh" else " ".join(words) + "."
    return text[0].upper() + text[1:]


def mnmt(*words):
    return main(list(map(str, words)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With `data`, the dictionary `words.json`, its `tables`, and a generated test set."""
    folder, chance = tmp_path_factory.mktemp("dictionary"), random.Random(1)
    for split, size in (("train", 600), ("test", 10)):
        meanings = [chance.sample(range(len(WORDS)), chance.randint(2, 5)) for _ in range(size)]
        for code in CODES:
            (folder / f"{split}.{code}").write_text("".join(f"{say(x, code)}\n" for x in meanings))
    prepare(lang_pairs=PAIRS, trainpref=folder / "train", vocab_size=450, destdir=folder / "data")
    flags = "--output", folder / "words.json", "--destdir", folder / "tables"
    assert mnmt("dictionary", folder / "data", *flags) == 0
    return folder


@pytest.fixture(scope="module")
def translator(folder):
    return Translator.load(folder / "words.json")


def test_its_file_identifies_its_languages(translator):
    lines = [say([0, 4, 6], code) for code in CODES]
    assert translator.model.identifier.classify(lines) == list(CODES)


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize(
    ("direction", "line", "expected"),
    [
        ("es-de", "Ayer duerme perro.", "Gestern schläft Hund."),
        ("de-es", "Hund schläft gestern, Katze singt.", "Perro duerme ayer, gato canta."),
        ("es-de", "AYER DUERME PERRO", "GESTERN SCHLÄFT HUND"),
        ("es-de", "ayer Canta (verde)", "gestern Singt (grün)"),
        ("es-de", "Ana canta zzz, iPhone 🙂", "Ana singt zzz, iPhone 🙂"),
        ("es-de", "Ana Ayala Cano canta", "Ana Ayala Cano singt"),
        ("es-de", "gato 'verde'", "Katze 'grün'"),
        ("es-de", "<b>gato</b> %s http://x.org/casa", "<b>Katze</b> %s http://x.org/casa"),
        ("es-de", "gato caminan Caminas", "Katze gehend Caminas"),  # A form, but not a name.
        ("es-de", "perro caliente ayer fin de semana", "Würstchen gestern Wochenende"),
        ("de-es", "grün Wochenende", "verde fin de semana"),
        ("es-xx", "Perro canta gato.", "+Kwa kwika mi'su."),
        ("es-zh", "Ayer canta escuela.", "昨天唱歌学校。"),
        ("zh-es", "昨天热狗学校。", "Ayer perro caliente escuela."),
        ("zh-es", "猫房子鑫淼水", "Gato casa 鑫淼 agua"),
        ("xx-de", "Takai kutsu mi’su.", "Gestern schläft Katze."),
        ("zh-fi", "猫唱歌。", "Kissa laulaa."),
        ("es-de", "", ""),
    ],
)
def test_translations(translator, direction, line, expected, raw):
    source, target = direction.split("-")
    assert translator.translate([line], source=source, target=target, raw=raw) == [expected]


def test_a_hidden_tag_goes_round_its_word(translator):
    line = 'ayer <a href="https://example.org/a/long/address/ğ">canta</a> perro caliente'
    (output,) = translator.translate([line], source="es", target="de")
    assert output == 'gestern <a href="https://example.org/a/long/address/ğ">singt</a> Würstchen'


def test_a_word_with_no_translation_is_left_out_but_no_line_is():
    dictionary = Dictionary({"es-fi": {"el": "", "gato": "kissa", "¿": ""}, "fi-es": {}})
    lines = {"El gato": "Kissa", "¿(el gato) el?": "(kissa)?", "el": "el"}
    assert {x: dictionary.translate(x, Direction("es", "fi")) for x in lines} == lines


def test_every_direction_is_served_and_the_pairs_are_supervised(translator):
    assert len(translator.directions) == 20
    assert len(translator.supervised_directions) == 8
    assert translator.translate(["Hund"], source="de", target="xx", pivot="zh") == ["+Kwa"]


def test_a_large_corpus_is_sampled_and_aligned_in_parts(folder, monkeypatch):
    sizes, whole = [], phrases.Alignment

    def counting(*given):
        sizes.append(len((aligned := whole(*given)).prior))
        return aligned

    monkeypatch.setattr(phrases, "Alignment", counting)
    monkeypatch.setattr(phrases, "_CELLS_IN_ALL", 20_000)
    monkeypatch.setattr(phrases, "_CELLS_AT_ONCE", 1500)
    entries, _ = phrases.learn_phrases(Store(folder / "data"), Direction("es", "de"))
    assert len(sizes) > 1 and max(sizes) < 1600 and sum(sizes) <= 20_000
    assert entries["gato"] == "Katze"


def test_a_glossary_wins_both_ways_and_through_the_hub(folder, tmp_path, caplog):
    terms = "es,de,xx\ncaliente,warm,\nrío,Fluss,haxa\ncoche,Auto,\ncarro,Auto,\nsolo,,\n"
    (tmp_path / "terms.csv").write_text(terms)
    flags = "--glossary", tmp_path / "terms.csv", "--output", tmp_path / "words"
    assert mnmt("dictionary", folder / "data", *flags) == 0
    assert "de-es leaves out the glossary's terms that have several" in caplog.text
    assert "1 entries with no usable pair" in caplog.text
    translate = Translator.load(tmp_path / "words").translate
    assert translate(["perro caliente carro"], source="es", target="de") == ["Hund warm Auto"]
    assert translate(["grün Fluss Auto"], source="de", target="xx") == ["tsuri haxa Auto"]


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        (None, "No files"),
        ("zh,xx\n猫,misu\n", "has no term in both languages of a pair"),
        ("gato,Kater\nperro,Rüde\n", "--columns"),
    ],
)
def test_a_bad_glossary_leaves_nothing(folder, tmp_path, capsys, terms, message):
    if terms:
        (tmp_path / "terms.csv").write_text(terms)
    flags = "--glossary", tmp_path / "terms.csv", "--destdir", tmp_path / "tables"
    assert mnmt("dictionary", folder / "data", *flags, "--output", tmp_path / "words") == 1
    assert message in capsys.readouterr().err
    assert {path.name for path in tmp_path.iterdir()} <= {"terms.csv"}


def test_tables_hold_no_formula_and_are_glossaries(folder, tmp_path):
    entries = {"=1+1": "@a", "l'eau": "+kwa", "l’eau": "+kwa'", 'a "b", c': "-x", "el": ""}
    Dictionary({"es-xx": entries}).write_tables(tmp_path)
    with (tmp_path / "es-xx.csv").open(encoding="utf-8-sig", newline="") as file:
        assert not any(cell[0] in "=+-@" for row in csv.reader(file) for cell in row)
    glossary = Glossary.of(tmp_path / "es-xx.csv", Direction("es", "xx"))
    found = glossary.find('=1+1 el l\'eau a "b", c', any_case=False)
    assert [term.text for term in found] == ["@a", "+kwa'", "-x"]

    assert len(list((folder / "tables").iterdir())) == 8
    learned = Glossary.of(folder / "tables/xx-es.csv", Direction("xx", "es"))
    assert [term.text for term in learned.find("+kwa, tuka", False)] == ["perro", "fin de semana"]


def test_the_commands_take_it_without_torch(folder, tmp_path):
    words, test = folder / "words.json", folder / "test"
    commands = [
        f"dictionary {folder}/data --output {tmp_path}/again",
        f"translate {words} -s de -t fi {test}.de",
        f"info {words}",
        f"evaluate {words} --testpref {test} --languages es,xx --destdir {tmp_path}/report",
    ]
    program = (
        "import sys; from fairseq_mnmt.cli.main import main\n"
        f"assert not any(main(x.split()) for x in {commands}) and 'torch' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert Path(f"{test}.fi").read_text() in done.stdout
    assert "12 directions, through other languages" in done.stdout
    first, again = (json.loads(path.read_text()) for path in (words, tmp_path / "again"))
    assert first["dictionary"] == again["dictionary"]
    assert json.loads((tmp_path / "report/results.json").read_text())["summaries"]


def test_it_is_served(translator):
    async def ask():
        app = make_app(translator, ServerSettings(5, None, 1000, 4))
        async with TestClient(TestServer(app)) as client:
            request = {"q": "gato verde", "source": "es", "target": "fi", "alternatives": 2}
            return await (await client.post("/translate", json=request)).json()

    assert asyncio.run(ask()) == {"translatedText": "kissa vihreä", "alternatives": []}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("translate {0} -s es -t de --sampling {1}", "Leave out --sampling"),
        ("translate {0} -s es -t de --min-len 9 {1}", "Leave out --min-len"),
        ("translate {0}:{0} -s es -t de {1}", "cannot join an ensemble"),
        ("score-pairs {0} -s es -t de {1} {1}", "gives no probabilities"),
        ("export {0} --destdir {2}", "is a dictionary"),
        ("dictionary {3} --output {0}", "already exists"),
        ("dictionary {3} --output {2} --columns es=1,de=2", "need --glossary"),
    ],
)
def test_what_makes_no_sense_is_refused(folder, tmp_path, capsys, command, message):
    paths = folder / "words.json", folder / "test.es", tmp_path / "new", folder / "data"
    assert mnmt(*command.format(*paths).split()) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:1000], "is damaged"),
        (lambda text: text.replace('"Katze"', "1"), "is damaged"),
        (lambda text: text.replace('"de-es"', '"dees"'), "is damaged"),
        (lambda text: text.replace('"vocabulary": "', '"vocabulary": "AAAA'), "is damaged"),
        (lambda text: text.replace('"format_version": ', '"format_version": 9'), "Upgrade"),
    ],
)
def test_a_damaged_file_is_refused(folder, tmp_path, change, message):
    (tmp_path / "words").write_text(change((folder / "words.json").read_text()))
    with pytest.raises(MnmtError, match=message):
        Translator.load(tmp_path / "words")
