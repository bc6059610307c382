"""From packets to explained alerts. docs/python.md describes this interface.

Names are imported on first use: torch alone takes seconds, and `watch` must drop root before anything compiles.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nidsmon.errors import InputError as InputError
from nidsmon.errors import NidsmonError as NidsmonError

if TYPE_CHECKING:
    from nidsmon.api.comparison import compare as compare
    from nidsmon.api.detection import replay as replay
    from nidsmon.api.detection import watch as watch
    from nidsmon.api.extraction import Extraction as Extraction
    from nidsmon.api.extraction import extract as extract
    from nidsmon.api.learning import baseline as baseline
    from nidsmon.api.tables import evaluate as evaluate
    from nidsmon.api.tables import score as score
    from nidsmon.api.tables import train as train
    from nidsmon.archives.archive import extract_each as extract_each
    from nidsmon.archives.archive import replay_each as replay_each
    from nidsmon.scoring.folder import load_model as load_model

_HOMES = {
    "api.comparison": ["compare"],
    "api.detection": ["replay", "watch"],
    "api.extraction": ["Extraction", "extract"],
    "api.learning": ["baseline"],
    "api.tables": ["evaluate", "score", "train"],
    "archives.archive": ["extract_each", "replay_each"],
    "scoring.folder": ["load_model"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = ["InputError", "NidsmonError", *_HOME_OF]


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
