"""Writes and reads a Booster's parameters in the layout of XGBoost's `save_config`."""

import json
from typing import Any

import numpy as np

from .._errors import UsageError
from .._params import is_list
from ._learner import Learner
from ._params import ADDED, ALIASES, DEFAULTS, OBJECTIVE_PARAMS, SECTIONS, Params, base_scores
from ._trees import VERSION, spell_floats


def _spell(value: Any) -> str:
    if isinstance(value, float):
        return f"{np.float32(value):.9g}"
    if hasattr(value, "items"):
        return repr(dict(value.items()))
    return repr(np.array(value, object).tolist()) if is_list(value) else str(value)


def _section(name: str, params: Params) -> dict[str, str]:
    values = {key: params.get(key, default) for key, default in SECTIONS[name].items()}
    values |= {alias: values[key] for alias, key in ALIASES.items() if key in values}
    return {
        key: _spell(int(value) if isinstance(value, bool) else value)
        for key, value in sorted(values.items())
    }


def save(learner: Learner) -> str:
    params = learner.params | {"objective": learner.objective}
    objective = {"name": learner.objective}
    model = {"base_score": spell_floats(base_scores(params) or [0.5]), "boost_from_average": "1"}
    model |= {"num_class": str(params.get("num_class", 0)), "num_feature": "0", "num_target": "1"}
    tree_count = 0
    if learner.is_trained:
        trees = learner.trees
        objective, model = trees.settings["objective"], trees.settings["learner_model_param"]
        model = model | {"base_score": spell_floats(trees.base_scores)}
        params |= {"num_class": model["num_class"], "num_parallel_tree": trees.parallel_trees}
        tree_count = trees.rounds * trees.round_trees
    sections = {name: _section(name, params) for name in SECTIONS}
    sections["gbtree_model_param"]["num_trees"] = str(tree_count)
    general = {name: sections.pop(name) for name in ("generic_param", "learner_train_param")}
    others = (*ADDED, *OBJECTIVE_PARAMS, "base_score", "verbosity")
    document = general | {
        "gradient_booster": sections | {"name": "gbtree"},
        "learner_model_param": model,
        "metrics": [{"name": name} for name in params.get("eval_metric", ())],
        "objective": objective,
        "pageboost_param": {name: _spell(params[name]) for name in others if name in params},
    }
    return json.dumps({"learner": document, "version": VERSION}, sort_keys=True)


def _value(name: str, text: str) -> Any:
    default = DEFAULTS.get(name)
    if isinstance(default, float) and text != "auto":
        return float(str(np.float32(text)))
    return int(text) if isinstance(default, int) and text.lstrip("-").isdecimal() else text


def load(config: str) -> Params:
    """Returns the parameters that differ from the defaults. The configuration may be XGBoost's."""
    try:
        learner = json.loads(config)["learner"]
        found = {"objective": learner["objective"]["name"]}
        for holder in (learner["objective"], learner["gradient_booster"], learner):
            for key, section in holder.items():
                if key.endswith("_param") and key != "learner_model_param":
                    found |= section
        metrics = [metric["name"] for metric in learner.get("metrics", ())]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UsageError(f"the configuration is not from save_config ({error!r})") from None
    known = {*DEFAULTS, *ADDED, *OBJECTIVE_PARAMS, "base_score", "verbosity"}
    params = {name: _value(name, text) for name, text in found.items() if name in known}
    # XGBoost writes the largest count for one that is not set.
    unset = ("[]", "4294967295")
    params = {n: v for n, v in params.items() if v != DEFAULTS.get(n) and v not in unset}
    return params | ({"eval_metric": metrics} if metrics else {})
