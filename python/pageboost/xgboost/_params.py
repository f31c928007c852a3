"""Keeps a Booster's parameters by XGBoost's names, and translates them to the library's."""

import ast
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .. import _gpu
from .._errors import UsageError
from .._params import RESOURCES, is_list, merge_params
from ._errors import lacks, warn_user
from .config import get_config

Params = dict[str, Any]
ParamsLike = Mapping[str, Any] | Iterable[tuple[str, Any]]

ALIASES = {
    "learning_rate": "eta",
    "reg_lambda": "lambda",
    "reg_alpha": "alpha",
    "min_split_loss": "gamma",
    "random_state": "seed",
    "n_jobs": "nthread",
}

# XGBoost's parameters and their defaults, in the sections of its configuration.
SECTIONS: dict[str, Params] = {
    "generic_param": {
        "device": "cpu",
        "fail_on_invalid_gpu_id": 0,
        "nthread": 0,
        "seed": 0,
        "seed_per_iteration": 0,
        "validate_parameters": 1,
    },
    "learner_train_param": {
        "booster": "gbtree",
        "boost_from_average": 1,
        "disable_default_eval_metric": 0,
        "multi_strategy": "one_output_per_tree",
        "num_class": 0,
        "num_target": 1,
        "objective": "reg:squarederror",
    },
    "gbtree_model_param": {"num_parallel_tree": 1},
    "gbtree_train_param": {
        "process_type": "default",
        "tree_method": "auto",
        "updater": "grow_quantile_histmaker",
    },
    "dart_train_param": {
        "normalize_type": "tree",
        "one_drop": 0,
        "rate_drop": 0.0,
        "sample_type": "uniform",
        "skip_drop": 0.0,
    },
    "tree_train_param": {
        "alpha": 0.0,
        "colsample_bylevel": 1.0,
        "colsample_bynode": 1.0,
        "colsample_bytree": 1.0,
        "eta": 0.3,
        "gamma": 0.0,
        "grow_policy": "depthwise",
        "interaction_constraints": "",
        "lambda": 1.0,
        "max_bin": 256,
        "max_cat_threshold": 64,
        "max_cat_to_onehot": 4294967295,
        "max_delta_step": 0.0,
        "max_depth": 6,
        "max_leaves": 0,
        "min_child_weight": 1.0,
        "monotone_constraints": "()",
        "refresh_leaf": 1,
        "sampling_method": "uniform",
        "sparse_threshold": 0.2,
        "subsample": 1.0,
    },
}
DEFAULTS = {name: value for section in SECTIONS.values() for name, value in section.items()}
OBJECTIVE_PARAMS = (
    "aft_loss_distribution",
    "aft_loss_distribution_scale",
    "expectile_alpha",
    "huber_slope",
    "lambdarank_bias_norm",
    "lambdarank_normalization",
    "lambdarank_num_pair_per_sample",
    "lambdarank_pair_method",
    "lambdarank_score_normalization",
    "lambdarank_unbiased",
    "ndcg_exp_gain",
    "quantile_alpha",
    "scale_pos_weight",
    "tweedie_variance_power",
)
# The library's parameters that XGBoost does not have, and that this module passes on.
ADDED = ("gpu_memory", "host_memory", "scratch", "page_size", "refit", "trees_per_pass")
# These tune XGBoost's own code, and cannot change a model here.
_INTERNAL = (
    "debug_synchronize",
    "extmem_single_page",
    "fail_on_invalid_gpu_id",
    "max_cached_hist_node",
    "multi_projection_ratio",
    "refresh_leaf",
    "seed_per_iteration",
    "sparse_threshold",
    "use_rmm",
    "validate_parameters",
)
# Scripts often carry these among the parameters, where XGBoost ignores them with a warning.
_UNUSED = (
    "early_stopping_rounds",
    "enable_categorical",
    "gpu_id",
    "importance_type",
    "missing",
    "n_estimators",
    "num_boost_round",
    "num_round",
    "predictor",
    "silent",
    "single_precision_histogram",
    "use_label_encoder",
    "verbose",
    "verbose_eval",
)
_KNOWN = {
    *DEFAULTS,
    *OBJECTIVE_PARAMS,
    *ADDED,
    *_INTERNAL,
    "base_score",
    "eval_metric",
    "verbosity",
}
_HISTOGRAM_UPDATERS = ("grow_quantile_histmaker", "grow_gpu_hist")
_METHODS_OF_UPDATERS = {"grow_colmaker": "exact", "grow_histmaker": "approx"}


def pairs(params: ParamsLike | None) -> list[tuple[str, Any]]:
    return list(params.items() if isinstance(params, Mapping) else params or ())


def merged(params: Params, changes: ParamsLike | None) -> Params:
    """Returns `params` with `changes`. As in XGBoost, each `eval_metric` adds to the earlier."""
    result = dict(params)
    for name, value in pairs(changes):
        if value is None:
            continue
        value = _gpu.on_host(value)
        value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        if name == "eval_metric":
            added = value if is_list(value) else [value]
            value = list(dict.fromkeys([*result.get(name, ()), *added]))
        elif name == "objective" and value == "reg:linear":  # its name before XGBoost 1.0
            value = "reg:squarederror"
        result[ALIASES.get(name, name)] = value
    return result


def is_on(value: Any) -> bool:
    return str(value).lower() not in ("0", "0.0", "false", "none")


def drops_trees(params: Params) -> bool:
    return is_on(params.get("rate_drop")) or is_on(params.get("one_drop"))


def is_quiet(params: Params) -> bool:
    return str(params.get("verbosity", get_config()["verbosity"])) == "0"


def check(params: Params) -> None:
    """Refuses what pageboost lacks, and unknown names unless `validate_parameters` is false."""
    _refuse_what_is_lacking(params)
    if not is_on(params.get("validate_parameters", True)):
        return
    unused = [name for name in params if name in _UNUSED]
    if unused and not is_quiet(params):
        warn_user(f"these parameters are not used: {', '.join(unused)}")
    for name in (name for name in params if name not in _KNOWN and name not in unused):
        merge_params("train", {name: True})  # suggests a spelling
        raise UsageError(f"{name} is not one of XGBoost's parameters; it is for pageboost.train")


def base_scores(params: Params) -> list[float]:
    given = params.get("base_score", [])
    return np.ravel(_parsed(given, "base_score")).astype(float).tolist()  # type: ignore[no-any-return]


def resources(params: Params) -> Params:
    """Returns the device, budgets and threads. The device is the CPU unless a GPU is implied."""
    chosen = {name: params[name] for name in RESOURCES if name in params}
    chosen.setdefault("device", "auto" if "gpu_memory" in params else "cpu")
    threads = int(params.get("nthread", 0))
    threads = threads if threads > 0 else get_config()["nthread"]
    return chosen | ({"threads": threads} if threads > 0 else {})


def _parsed(value: Any, name: str) -> Any:
    """Reads a list or a tuple that is given as text."""
    try:
        return ast.literal_eval(value.strip() or "()") if isinstance(value, str) else value
    except (SyntaxError, ValueError):
        raise UsageError(f"{name} cannot be {value!r}; give numbers in a list") from None


def _feature_index(feature: Any, names: list[str] | None, parameter: str) -> int:
    if not isinstance(feature, str):
        return int(feature)
    if feature not in (names or ()):
        raise UsageError(f"{parameter} names {feature!r}, which is not among the feature_names")
    assert names
    return names.index(feature)


def _constraints(params: Params, names: list[str] | None, features: int) -> Params:
    """Returns the constraints by index. XGBoost lets the monotone ones stop short."""
    given = _parsed(params.get("monotone_constraints", ()), "monotone_constraints")
    signs = [0] * features
    if hasattr(given, "items"):
        for feature, sign in given.items():
            signs[_feature_index(feature, names, "monotone_constraints")] = sign
    else:
        listed = np.ravel(given).tolist()
        signs[: len(listed)] = listed
    sets = _parsed(params.get("interaction_constraints", ()), "interaction_constraints")
    allowed = [[_feature_index(f, names, "interaction_constraints") for f in each] for each in sets]
    return {
        "monotone_constraints": signs if any(signs) else None,
        "interaction_constraints": allowed or None,
    }


def _refuse_what_is_lacking(params: Params) -> None:
    if params.get("booster") == "gblinear":
        raise lacks("booster='gblinear', which has no trees")
    if params.get("process_type", "default") != "default":
        raise lacks("process_type='update', which changes existing trees")


def _tree_method(params: Params) -> Any:
    growers = [name for name in str(params.get("updater", "")).split(",") if name != "prune"]
    if growers in ([""], *([name] for name in _HISTOGRAM_UPDATERS)):
        return params.get("tree_method")
    if len(growers) == 1 and growers[0] in _METHODS_OF_UPDATERS:
        return _METHODS_OF_UPDATERS[growers[0]]
    raise lacks(f"updater={params['updater']!r}", "leave it out")


def _sampling(params: Params) -> Params:
    """A uniform sample is XGBoost's: each round draws one, which alone decides the trees."""
    method = params.get("sampling_method", "uniform")
    if params.get("subsample", 1) == 1:
        return {}
    if method != "uniform":
        return {"sampler": method}
    refit = params.get("refit", "none")
    rounds = params.get("trees_per_pass", 1 if refit == "none" else None)
    return {"sampler": method, "refit": refit, "trees_per_pass": rounds}


def _plain(name: str, value: Any) -> Any:
    """Spells a value as the library parses it. Tuning libraries give whole numbers as floats."""
    if name in ("quantile_alpha", "expectile_alpha"):
        return _parsed(value, name)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def for_training(params: Params, names: list[str] | None, features: int) -> Params:
    """Returns the library's parameters, except the objective, base score, bins and metrics."""
    translated = {
        "tree_method": _tree_method(params),
        "seed": int(params.get("seed", 0)) % (1 << 64),
        **_constraints(params, names, features),
        **resources(params),
    }
    elsewhere = (
        *("num_target", "process_type"),
        *("base_score", "boost_from_average", "disable_default_eval_metric", "eval_metric"),
        *(
            "max_bin",
            "nthread",
            "objective",
            "page_size",
            "sampling_method",
            "updater",
            "verbosity",
        ),
    )
    for name in params.keys() & _KNOWN - {*translated, *elsewhere, *_INTERNAL}:
        if params[name] != DEFAULTS.get(name):
            translated[name] = _plain(name, params[name])
    return merge_params("train", translated | _sampling(params))
