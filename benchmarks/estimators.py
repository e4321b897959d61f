"""Ensemblery and its peers, each configured to grow the same trees as fast as it can.

A factory takes a table and a spec. It returns an unfitted estimator and a function that converts an array to its
input type, or None if the library does not support the case.
"""

import numpy as np
from ensemblery.resource_limits import count_available_threads

THREAD_COUNT = count_available_threads()


def _keep_array(X):
    return X


def _make_frame_converter(table, kind="category"):
    """Return a converter to data frames, for libraries that take categories from column dtypes."""
    if not table.categories:
        return _keep_array
    import pandas as pd

    category_codes = {
        index: range(int(np.nanmax(np.append(table.X[:, index], table.test_X[:, index]))) + 1)
        for index in table.categories
    }

    def convert_to_frame(X):
        columns = {f"x{index}": X[:, index] for index in range(X.shape[1])}
        for index in table.categories:
            codes = np.nan_to_num(X[:, index], nan=-1).astype(np.int32)
            category_names = [f"level {code}" for code in category_codes[index]]
            columns[f"x{index}"] = pd.Categorical.from_codes(codes, category_names) if kind == "category" else codes
        return pd.DataFrame(columns)

    return convert_to_frame


def make_ensemblery(table, spec):
    from ensemblery.ensembles.warm_up import warm_up_fitting, warm_up_prediction
    from ensemblery.estimators import EnsembleClassifier, EnsembleRegressor

    warm_up_prediction()
    warm_up_fitting()
    return (EnsembleClassifier if table.classes else EnsembleRegressor)(spec, THREAD_COUNT, 0), _make_frame_converter(
        table
    )


def _get_forest_parameters(spec):
    return {name: 1.0 if value == "all" else value for name, value in spec.items() if name != "kind"}


def make_scikit_learn(table, spec):
    from sklearn import ensemble, tree

    suffix, kind = "Classifier" if table.classes else "Regressor", spec["kind"]
    if kind == "gradient_boosting":
        return getattr(ensemble, f"HistGradientBoosting{suffix}")(
            max_iter=spec["n_estimators"],
            max_depth=spec.get("max_depth"),
            max_leaf_nodes=spec.get("max_leaf_nodes"),
            min_samples_leaf=spec["min_samples_leaf"],
            l2_regularization=spec["l2_regularization"],
            early_stopping=False,
            categorical_features=table.categories or None,
        ), _keep_array
    if kind == "adaboost":
        return getattr(ensemble, f"AdaBoost{suffix}")(n_estimators=spec["n_estimators"]), _keep_array
    if kind == "bagging":
        base = getattr(tree, f"DecisionTree{suffix}")()
        return getattr(ensemble, f"Bagging{suffix}")(base, spec["n_estimators"], n_jobs=THREAD_COUNT), _keep_array
    name = {"random_forest": "RandomForest", "extra_trees": "ExtraTrees"}[kind]
    return getattr(ensemble, name + suffix)(
        **_get_forest_parameters(spec), n_jobs=THREAD_COUNT, random_state=0
    ), _keep_array


def make_intelex(table, spec):
    name = {"random_forest": "RandomForest", "extra_trees": "ExtraTrees"}.get(spec["kind"])
    if name is None or np.isnan(table.X).any():  # with missing values it falls back to scikit-learn
        return None
    from sklearnex import ensemble

    estimator_class = getattr(ensemble, name + ("Classifier" if table.classes else "Regressor"))
    return estimator_class(**_get_forest_parameters(spec), n_jobs=THREAD_COUNT, random_state=0), _keep_array


def _get_boosting_parameters(spec):
    return {
        "n_estimators": spec["n_estimators"],
        "learning_rate": spec["learning_rate"],
        "reg_lambda": spec["l2_regularization"],
    }


def make_xgboost(table, spec):
    import xgboost

    tree_limits = {"max_depth": spec.get("max_depth", 0)}
    if "max_leaf_nodes" in spec:
        tree_limits |= {"max_leaves": spec["max_leaf_nodes"], "grow_policy": "lossguide"}
    feature_types = ["c" if index in table.categories else "q" for index in range(table.X.shape[1])]
    categorical_parameters = {"feature_types": feature_types, "enable_categorical": True} if table.categories else {}
    estimator_class = xgboost.XGBClassifier if table.classes else xgboost.XGBRegressor
    return estimator_class(
        **_get_boosting_parameters(spec), **tree_limits, **categorical_parameters, n_jobs=THREAD_COUNT
    ), _keep_array


def make_lightgbm(table, spec, **parameters):
    import lightgbm

    estimator_class = lightgbm.LGBMClassifier if table.classes else lightgbm.LGBMRegressor
    return estimator_class(
        **_get_boosting_parameters(spec),
        max_depth=spec.get("max_depth", -1),
        num_leaves=spec.get("max_leaf_nodes") or 2 ** spec["max_depth"],
        min_child_samples=spec["min_samples_leaf"],
        n_jobs=THREAD_COUNT,
        verbose=-1,
        **parameters,
    ), _make_frame_converter(table)


def make_lightgbm_quantised(table, spec):
    return make_lightgbm(table, spec, use_quantized_grad=True)


def make_catboost(table, spec):
    if "max_depth" not in spec:
        return None
    import catboost

    estimator_class = catboost.CatBoostClassifier if table.classes else catboost.CatBoostRegressor
    return estimator_class(
        **_get_boosting_parameters(spec),
        depth=spec["max_depth"],
        bootstrap_type="No",
        cat_features=table.categories or None,
        one_hot_max_size=255,  # its fastest setting for categories
        thread_count=THREAD_COUNT,
        verbose=False,
        allow_writing_files=False,
    ), _make_frame_converter(table, "codes")


def make_treelite_predictor(fitted, table):
    import treelite

    if hasattr(fitted, "get_booster"):
        model = treelite.frontend.from_xgboost(fitted.get_booster())
    else:
        model = treelite.sklearn.import_model(fitted)
    return lambda X: treelite.gtil.predict(model, X, nthread=THREAD_COUNT)


def make_onedal_predictor(fitted, table):
    import daal4py

    daal4py.daalinit(THREAD_COUNT)
    model = daal4py.mb.convert_model(fitted.get_booster())
    return model.predict_proba if table.classes else model.predict


def make_onnx_predictor(fitted, table):
    import onnxruntime

    from .onnx_forest import convert_forest

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREAD_COUNT
    session = onnxruntime.InferenceSession(convert_forest(fitted), options)
    return lambda X: session.run(None, {"rows": X})


FOREST_PEERS = {"scikit-learn": make_scikit_learn, "intelex": make_intelex}
BOOSTING_PEERS = {
    "scikit-learn": make_scikit_learn,
    "XGBoost": make_xgboost,
    "LightGBM": make_lightgbm,
    "LightGBM quantised": make_lightgbm_quantised,
    "CatBoost": make_catboost,
}
ESTIMATOR_FACTORIES = {"Ensemblery": make_ensemblery} | FOREST_PEERS | BOOSTING_PEERS
# Inference runtimes, which run a model that another library fitted.
RUNTIMES = {"oneDAL": make_onedal_predictor, "Treelite": make_treelite_predictor, "ONNX Runtime": make_onnx_predictor}
