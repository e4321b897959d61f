"""Every public signature and type hint resolves at run time, as IDEs, documentation tools and mocks require."""

import inspect
import typing

import ensemblery
import pytest
from ensemblery import estimators
from ensemblery.client import options, replies


def collect_public_objects():
    with ensemblery.Client() as client:
        roots = [type(resource) for name, resource in vars(client).items() if not name.startswith("_")]
    roots += [getattr(module, name) for module in (ensemblery, estimators) for name in module.__all__]
    roots += [value for module in (options, replies) for value in vars(module).values() if typing.is_typeddict(value)]
    objects = {root.__name__: root for root in roots}
    for root in filter(inspect.isclass, roots):
        for name, member in inspect.getmembers(root):
            function = member.fget if isinstance(member, property) else member
            if inspect.isfunction(function) and (name == "__init__" or not name.startswith("_")):
                objects[f"{root.__name__}.{name}"] = function
    return objects


PUBLIC_OBJECTS = collect_public_objects()


def test_every_public_signature_and_type_hint_resolves():
    assert PUBLIC_OBJECTS.keys() >= {"Datasets.list", "Jobs.wait", "LocalModel.predict", "EnsembleRegressor.fit", "Job"}
    for name, public_object in PUBLIC_OBJECTS.items():
        try:
            typing.get_type_hints(public_object)
            if not typing.is_typeddict(public_object) and not is_exception_class(public_object):
                inspect.signature(public_object)
        except (NameError, TypeError) as error:
            pytest.fail(f"{name}: {error!r}")


def is_exception_class(value):
    return inspect.isclass(value) and issubclass(value, Exception)


def test_list_method_does_not_shadow_builtin_in_annotations():
    assert inspect.signature(PUBLIC_OBJECTS["Datasets.list"]).return_annotation == list[replies.DatasetSummary]
