"""What the layer makes of a model's own try at the literals."""

import pytest

from fairseq_mnmt.decoding.text.literals import find_literals
from fairseq_mnmt.decoding.text.masking import check


@pytest.mark.parametrize(
    ("source", "output", "text"),
    [
        ("%1 of %2", "%2 von %1", None),
        ("<b>red</b> <i>car</i>", "<i>voiture</i> <b>rouge</b>", None),
        ("1.250,75", "zahlt 1,250.75", "zahlt 1.250,75"),
        ("$4,99", "für 4.99 $", "für 4,99 $"),
        ("5 km", "5 Kilometern", None),
        ("20 €", "für 20 Euro", None),
        ("$50 million", "50 Millionen US-Dollar", None),
        ("50%", "50 Prozent", None),
        ("50 percent", "50 %", None),
        ("the 1990s", "die 1990er", None),
        ("12 dogs", "૧૨ કૂતરા", None),
        ("two dogs", "2 Hunde", None),
        ("5 million on March 3", "3月3日500万", None),
        ("Open $(ARG1) now", "Jetzt $(ARG2) öffnen", "Jetzt $(ARG1) öffnen"),
        ("Open %s", "%s öffnen %s <b>", "%s öffnen "),
        ("Number 4827", "Nummer 4827 4827 da", "Nummer 4827 da"),
        ("Open it", "Jetzt %1 öffnen", "Jetzt öffnen"),
    ],
)
def test_what_the_model_placed_is_kept_and_what_it_made_up_is_dropped(source, output, text):
    draft = check(output, find_literals(source), "de")
    assert (draft.text, draft.wrong) == (text or output, set())


@pytest.mark.parametrize(
    ("source", "output", "wrong"),
    [
        ("%1 of %2", "%1 von", {1}),
        ("%s has %d", "%d hat %s", {0, 1}),
        ("<b><i>a</i></b>", "<b><i>a</b></i>", {0, 1, 2, 3}),
        ("<b>a</b>", "</b>a<b>", {0, 1}),
        ("Number 4827", "Nummer 2 2 2 27", {0}),
        ("-12", "bei 12", {0}),
        ("20 €", "für 20 Dollar", {0}),
        ("5 km", "5 Kilogramm", {0}),
        ("5 km/h", "5 km", {0}),
        ("12 °F", "12 Grad", {0}),
        ("3–4 m", "3 bis 4 m", {0}),
        ("2,000,000", "2 Millionen", {0}),
        ("3 pm", "3 Uhr", {0}),
        ("A4", "B4", {0}),
        ("%s filters", "%suodatinta", {0}),
        ("Open %s or {file}", "%s를 {file}n", set()),
    ],
)
def test_what_is_missing_or_out_of_order_is_wrong(source, output, wrong):
    assert check(output, find_literals(source), "de").wrong == wrong
