from itertools import pairwise

import pytest

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import (
    Direction,
    hub_of,
    match_language,
    match_languages,
    parse_directions,
    resolve_language,
    shortest_routes,
    standard_code,
    through,
)


@pytest.mark.parametrize(
    ("code", "standard"),
    [
        *[(code, "en") for code in ("en", "EN", "eng", "en-US", "en_XX", "eng_Latn")],
        *[(code, "de") for code in ("deu", "ger")],
        *[(code, "zh") for code in ("zho", "chi", "cmn", "zho-CN", "zh_Hant")],
        *[(code, "tl") for code in ("tl", "tgl", "fil")],
        ("iw", "he"),
        ("calv", "calv"),
        ("Simplified_english1", "simplified"),
    ],
)
def test_standard_code(code, standard):
    assert standard_code(code) == standard


@pytest.mark.parametrize(
    ("code", "known", "match"),
    [
        ("ger", ["en", "de"], "de"),
        ("de", ["eng", "deu"], "deu"),
        ("en-US", ["en", "de"], "en"),
        ("en-US", ["en", "en-GB"], "en"),
        ("PT", ["pt-BR", "pt"], "pt"),
        ("pt_br", ["pt", "pt-BR"], "pt-BR"),
        ("zh-TW", ["zh_Hans", "zh_Hant"], "zh_Hant"),
        ("no", ["nob_Latn", "nno_Latn", "nob_Latn_radical"], "nob_Latn"),
        ("nb", ["no", "nn"], "no"),
        ("no", ["nb", "no"], "no"),
        ("fa", ["prs_Arab", "pes_Arab"], "pes_Arab"),
        ("prs", ["prs_Arab", "pes_Arab"], "prs_Arab"),
        ("zh-TW", ["zho_simpl", "zho_trad"], "zho_trad"),
        ("zh", ["zho_simpl", "zho_trad"], None),
        ("nn", ["no", "nb"], None),
        ("pt-BR", ["pt-PT"], None),
        ("zh_Hant", ["zh_Hans"], None),
        ("zh-TW", ["zh_Hans"], None),
        ("de_formal", ["de_informal"], None),
        ("pt", ["pt-BR", "pt-PT"], None),
        ("fr", ["en", "de"], None),
    ],
)
def test_match_language(code, known, match):
    assert match_language(code, known) == match


def test_no_member_serves_two_codes():
    assert match_languages(["pt", "pt-BR"], ["por"]) == {"pt": "por"}
    assert match_languages(["pt", "pt-BR"], ["pt_PT", "pt_BR"]) == {"pt": "pt_PT", "pt-BR": "pt_BR"}
    assert match_languages(["pt-PT", "pt-BR"], ["pt"]) == {}


def test_an_unknown_language_lists_the_known_ones():
    with pytest.raises(MnmtError, match="Unknown language 'fr': the model has de, en"):
        resolve_language("fr", ["en", "de"], "the model")


def test_directions_are_read_as_they_are_written():
    directions = parse_directions("en-de, en:pt-BR,zh_Hans-en,en-de,")
    assert directions == [("en", "de"), ("en", "pt-BR"), ("zh_Hans", "en")]
    assert [Direction.parse(str(direction)) for direction in directions] == directions


@pytest.mark.parametrize("text", ["en", "en-pt-BR", "en-", "en-../de"])
def test_bad_directions_are_refused(text):
    with pytest.raises(MnmtError, match="is not a language"):
        Direction.parse(text)


@pytest.mark.parametrize(
    ("code", "known", "match"),
    [
        ("zh-Hans", ["zh", "en"], "zh"),
        ("zh-CN", ["zh", "zh_Hant"], "zh"),
        ("zh-TW", ["zh", "zh_Hant"], "zh_Hant"),
        ("kor_Hang", ["ko"], "ko"),
        ("pt-BR", ["pt"], "pt"),
        ("sr", ["sr_Latn"], "sr_Latn"),
        ("sat_Olck", ["sat_Olck", "sat_Beng"], "sat_Olck"),
    ],
)
def test_a_code_resolves_to_a_language_in_its_script(code, known, match):
    assert resolve_language(code, known, "the model") == match


def test_two_members_of_a_macrolanguage_are_two_languages():
    assert match_languages(["quz", "qu"], ["quy"]) == {"qu": "quy"}
    assert match_languages(["tw", "ak"], ["aka", "twi"]) == {"tw": "twi", "ak": "aka"}


@pytest.mark.parametrize(
    ("pairs", "hub", "route"),
    [
        ("es-aym,es-gn,es-en", "es", "aym-es-gn"),
        ("es-aym,es-gn,es-pt,pt-tpw,pt-yrl", "es", "yrl-pt-es-aym"),
        ("es-aym,es-gn,es-qu,de-aym,de-gn", "es", "aym-es-gn"),
        ("cs-de,cs-fr,eng-de,eng-fr", "eng", "de-eng-fr"),
    ],
)
def test_the_hub_and_the_routes_follow_the_pairs(pairs, hub, route):
    hops = [hop for pair in parse_directions(pairs) for hop in (pair, pair.reverse)]
    codes = route.split("-")
    assert hub_of(hops) == hub
    assert shortest_routes(hops)[codes[0], codes[-1]] == list(pairwise(codes))


def test_a_route_takes_no_hop_backwards():
    assert ("gn", "aym") not in shortest_routes(parse_directions("aym-es,es-gn"))


def test_pivots_are_named_by_their_language_or_else_their_code():
    assert through(["spa", "lang1"]) == "through Spanish and lang1"
