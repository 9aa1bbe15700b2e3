"""Reading the attributes of a study of format 2 as today's."""

from dataclasses import asdict
from typing import Any

from tabmixer.config import WITHOUT_STEM
from tabmixer.data.rules import FORMAT_2_RULES

Attributes = dict[str, Any]


def current_attributes(about: Attributes) -> Attributes:
    """A study's attributes, as today's format has them."""
    if about["format_version"] > 2:
        return about
    settings, defaults = about["settings"], about["defaults"]
    done = {"seeds": settings["confirm.seeds"], "folds": settings["validation.folds"]}
    return about | {
        "settings": settings | {f"space.{name}": value for name, value in WITHOUT_STEM.items()},
        "starting_points": [point | WITHOUT_STEM for point in about["starting_points"]],
        "defaults": defaults | {"values": defaults["values"] | WITHOUT_STEM},
        "rules": asdict(FORMAT_2_RULES),
        "finalists": [finalist | done for finalist in about.get("finalists", [])],
        "format_version": 3,
    }
