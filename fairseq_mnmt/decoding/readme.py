"""An export's README, which is a model card in the form of the Hugging Face hub."""

import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined
from langcodes import tag_is_valid

from fairseq_mnmt import __version__
from fairseq_mnmt.decoding.model import Model
from fairseq_mnmt.decoding.recommendations import Advice, Recommendation, carried
from fairseq_mnmt.decoding.search import language_token
from fairseq_mnmt.errors import listed
from fairseq_mnmt.languages import Direction, language_name, languages_of, standard_code

# The hub refuses a licence that is not on its list. These are, and any may go under `other`.
_HUB_LICENCE = re.compile(
    r"apache-2\.0|mit|isc|bsd-[23]-clause|mpl-2\.0|a?gpl-3\.0|gpl-2\.0|lgpl-(2\.1|3\.0)|cc0-1\.0"
    r"|cc-by(-sa|-nc|-nc-sa|-nc-nd)?-[34]\.0|cc-by-nd-4\.0|odbl|openrail|unlicense|unknown|other"
)
_ISO_CODE = re.compile(r"(?!q[a-t][a-z]|und)[a-z]{2,3}")  # not private or undetermined
_TITLES = {"bleu": "BLEU", "chrf": "chrF", "chrf++": "chrF++"}


def readme(
    model: Model,
    groups: Mapping[str, Sequence[Direction]],
    name: str,
    licence: str | None,
    transformers: bool = False,
    **facts: Any,
) -> str:
    """It tells whoever is handed an export what it is, how far to trust it, and how to run it."""
    directions = {each for served in groups.values() for each in served}
    languages, origin = languages_of(directions), model.card.pretrained
    known = carried(model.recommendations, directions)
    # transformers knows no way through a pivot.
    evaluated = [known[x] for x in sorted(known) if x in directions or not transformers]
    codes = filter(_ISO_CODE.fullmatch, map(standard_code, languages))
    header: dict[str, Any] = {
        "language": sorted(set(filter(tag_is_valid, codes))),
        **_licence_fields(licence or (origin and origin.licence) or ""),
        "library_name": "transformers" if transformers else "ctranslate2",
        "pipeline_tag": "translation",
        "tags": ["translation", "fairseq_mnmt"],
        "base_model": origin and origin.revision and origin.name,  # Only the hub's have one.
        "model-index": evaluated and [{"name": name, "results": list(map(_result, evaluated))}],
    }
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"code": _code, "listed": listed, "language_token": language_token}
    environment.filters |= {"name": language_name, "scores": _scores}
    folder, (example, *_) = next(iter(groups.items()))
    return environment.get_template("readme.md.j2").render(
        header=yaml.safe_dump({key: x for key, x in header.items() if x}, sort_keys=False),
        summary=model.summary,
        origin=origin,
        licence=licence,
        groups=groups,
        languages=languages,
        evaluated=evaluated,
        unevaluated=sorted(directions - known.keys()),
        metrics={key: _TITLES.get(key) or _code(key) for x in evaluated for key in _scores(x)},
        duration=timedelta(seconds=round(model.summary.training_seconds)),
        release=__version__,
        folder=folder,
        example=example,
        transformers=transformers,
        **facts,
    )


def _licence_fields(licence: str) -> dict[str, str]:
    if not licence or _HUB_LICENCE.fullmatch(_slug(licence)):
        return {"license": _slug(licence)}
    return {"license": "other", "license_name": _slug(licence)}


def _scores(evaluated: Recommendation) -> dict[str, float]:
    """With the chrF that the floors are compared with, which overlong output cannot raise."""
    way = evaluated.ways[Advice.DIRECT]
    return way.scores | {"chrf": way.chrf}


def _result(evaluated: Recommendation) -> dict[str, Any]:
    name, direction = evaluated.test_set, str(evaluated.direction)
    return {
        "task": {"type": "translation", "name": f"Translation {direction}"},
        "dataset": {"type": _slug(name) or "test", "name": name, "config": direction},
        "metrics": [
            {"type": key, "name": _TITLES.get(key, key), "value": round(value, 2)}
            for key, value in _scores(evaluated).items()
        ],
    }


def _slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9.]+", text.lower())).strip(".-")


def _code(text: object) -> str:
    """A name or a licence is somebody else's text, which must not become markup or end a cell."""
    return f"`{' '.join(re.sub('[`|]', ' ', str(text)).split())}`"
