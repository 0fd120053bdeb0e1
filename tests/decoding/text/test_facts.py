"""A translation keeps the facts of its source, though its model has never seen their like."""

import logging

import pytest

from fairseq_mnmt.decoding.text.literals import Kind, find_literals
from fairseq_mnmt.decoding.text.numbers import localised

DE_EN = {"source": "de", "target": "en"}
GERMAN = "Das Kind hat den alten Stuhl geputzt."
ENGLISH = "The child cleaned the old chair."


@pytest.mark.parametrize(
    ("german", "english"),
    [
        ("2.500", "2,500"),
        ("1.299,00 €", "1,299.00 €"),
        ("−3,5 °C", "−3.5 °C"),
        ("2,5–3,5 kg", "2.5–3.5 kg"),
        ("2.", "2nd"),
        ("3,50/kg", "3.50/kg"),
        *((x, x) for x in ("€", "18+", "10^6", "5'11\"", "47 kΩ", "3 µF")),
        *((x, x) for x in ("100 €, 200 €; 300 €", "„Γεια σου, κόσμε!“")),
        *((x, x) for x in ("50 %", "1:02:35", "24.12.2020", "192.168.100.200", "𑽑𑽒")),
        *((x, x) for x in ("#sommer", "@sam_k", "/etc/hosts", r"C:\Temp\neu.txt", "example.org")),
        *((x, x) for x in ("--dry-run", "&amp;", "[X12X]", "東京駅", "مرحبا بالعالم", "Ωmega")),
        pytest.param(*[f"&#{'9' * 5000};"] * 2, id="more digits than int() takes"),
    ],
)
def test_it_comes_through_as_the_target_writes_it(fluent, german, english):
    (output,) = fluent.translate([GERMAN.replace("alten", f"{german} alten")], **DE_EN)
    assert output.count(f" {english} ") == 1


@pytest.mark.parametrize(
    ("source", "text", "target", "expected"),
    [
        ("en", "It is 1,234,567.89", "de", "1.234.567,89"),
        ("eng_Latn", "It is $1,250.5", "fra", "$1\u202f250,5"),
        ("en", "About 2.5 of them", "pt-BR", "2,5"),
        ("en", "It is 1,250.5", "de-CH", "1'250.5"),
        ("en", "It is 12,345,678", "hi", "1,23,45,678"),
        ("hi", "यह 1,23,45,678 है", "de", "12.345.678"),
        ("cs", "Je to 1 299,50 Kč", "en", "1,299.50 Kč"),
        ("de", "Es sind 10 000,5", "en", "10 000.5"),
        ("de", "In Köln 2.500 Leute", "en", "2,500"),
        ("en", "the 4th", "de", "4."),
        ("de", "am 21. Mai", "en", "21st"),
        ("de", "am 21. Mai", "fr", "21"),
        ("es", "En 2019 ha sido", "en", "2019"),
        ("de", "um 3 am Strand", "en", "3"),
        # No rule is known for one of the languages.
        ("qqq", "1,250.5", "de", "1,250.5"),
        ("en", "1,250.5", "bzd", "1,250.5"),
        # It may be no amount.
        ("en", "Get Python 3.11 now", "de", "3.11"),
        ("en", "GPT-3.5", "de", "3.5"),
        ("en", "in version 2.5", "de", "2.5"),
        ("en", "in v2.5", "de", "v2.5"),
        ("en", "in 2.5.x", "de", "2.5"),
        ("en", "in 2.5.1", "de", "2.5.1"),
        ("en", "at 10.30 pm", "de", "10.30 pm"),
        ("en", "in 1,2,3", "de", "1,2,3"),
        ("de", "um 14.30 Uhr", "en", "14.30"),
        ("de", "in Version 1.100", "en", "1.100"),
    ],
)
def test_separators_follow_the_target_only_where_that_is_safe(source, text, target, expected):
    (number,) = [x for x in find_literals(text, source) if x.kind == Kind.NUMBER]
    assert localised(text, number.start, number.end, source, target) == expected


@pytest.mark.parametrize(
    ("german", "english"),
    [
        ("2.500,75 €", "2,500.75 €"),
        (f"„{GERMAN} {GERMAN}“", f"„{ENGLISH} {ENGLISH}“"),
        (f"({GERMAN}) {GERMAN}", f"({ENGLISH}) {ENGLISH}"),
        (rf"{GERMAN}\n{GERMAN}", rf"{ENGLISH}\n{ENGLISH}"),
        (f"&{GERMAN}", f"&{ENGLISH}"),
        (GERMAN.replace("Stuhl", "Stu_hl"), f"_{ENGLISH}"),
        (GERMAN.replace("hat", "ha&t"), f"&{ENGLISH}"),
    ],
)
def test_what_stands_round_the_words_does_them_no_harm(fluent, german, english):
    assert fluent.translate([german], **DE_EN) == [english]


def test_letters_that_were_entities_come_out_as_entities(fluent):
    line = "Çocuk eski sandalyeyi temizledi.".replace("Ç", "&Ccedil;")
    assert fluent.translate([line], source="tr", target="en") == [ENGLISH]
    (output,) = fluent.translate([f"{GERMAN[:-1]} &Ccedil;."], source="de", target="tr", pivot="en")
    assert output.startswith("&Ccedil;ocuk ")


def test_a_term_wins_over_a_unit_a_name_and_an_unread_word(fluent):
    glossary = {"kg": "kilos", "a.org": "b.org", "東京": "Tokyo"}
    line = GERMAN.replace("alten", "2,5 kg alten a.org 東京")
    (output,) = fluent.translate([line], glossary=glossary, **DE_EN)
    assert [output.count(x) for x in ("2.5", "kilos", "b.org", "Tokyo", "東")] == [1, 1, 1, 1, 0]


def test_a_sentence_in_an_unread_script_is_copied_with_a_warning(fluent, caplog):
    greek = "Ο σκύλος τρέχει 2,5 χιλιόμετρα."
    outputs = fluent.translate([GERMAN, greek, f"{GERMAN} {greek}"], **DE_EN)
    assert outputs == [ENGLISH, greek, f"{ENGLISH} {greek}"]
    warnings = [x.getMessage() for x in caplog.records if x.levelno == logging.WARNING]
    assert [x.split(" has ")[0] for x in warnings] == ["warning: line 2", "warning: line 3"]


def test_a_thousand_numbers_all_come_through(fluent):
    numbers = [str(number) for number in range(1000, 2000)]
    (output,) = fluent.translate([f"Das Kind hat {' '.join(numbers)} geputzt."], beam=1, **DE_EN)
    assert sorted(word for word in output.replace(".", " ").split() if word.isdigit()) == numbers
