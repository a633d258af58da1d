"""Every method and protocol. Reading this module finds the `PROTOCOLS` of each module beside it."""

import pkgutil
from importlib import import_module

from bench import methods as package
from bench.errors import InputError, suggestion
from bench.methods.method import Method, Protocol
from bench.protocols.metrics import Metric

DEFAULT_PROBE = "linear"
BOARD_PROBES = (DEFAULT_PROBE, "mlp")
"""Those under which the papers' findings are judged."""

PROTOCOLS: list[Protocol] = [
    protocol
    for module in pkgutil.iter_modules(package.__path__)
    if module.name != "registry"
    for protocol in getattr(import_module(f"{package.__name__}.{module.name}"), "PROTOCOLS", ())
]


def protocols() -> list[Protocol]:
    """Those that can be run: the default probe's first, and fine-tuning last."""
    return sorted(
        (protocol for protocol in PROTOCOLS if not protocol.is_retired),
        key=lambda each: (each.method.trains_model, each.probe != DEFAULT_PROBE, each.probe not in BOARD_PROBES),
    )


def methods() -> dict[str, Method]:
    return {protocol.method.name: protocol.method for protocol in protocols()}


def probes() -> dict[str, Method]:
    return {name: method for name, method in methods().items() if not method.trains_model}


def protocol_names() -> list[str]:
    return list(dict.fromkeys(protocol.name for protocol in protocols()))


def probing_names(probe: str = DEFAULT_PROBE) -> list[str]:
    """The protocols that a run does unless it names others."""
    return [protocol.name for protocol in protocols() if protocol.probe == probe]


def check_probe(name: str) -> str:
    if name.lower() not in probes():
        raise InputError(f"There is no probe '{name}'; use {' or '.join(probes())}.{suggestion(name, probes())}")
    return name.lower()


def at_version(method: str | None, name: str, version: int) -> Protocol | None:
    """None for a method or version from a later release."""
    wanted = method, name, version
    return next((each for each in PROTOCOLS if (each.method.name, each.name, each.version) == wanted), None)


def versions_of(protocol: Protocol) -> list[Protocol]:
    """The newest first."""
    versions = [each for each in PROTOCOLS if (each.method, each.name) == (protocol.method, protocol.name)]
    return sorted(versions, key=lambda each: -each.version)


def with_probe(name: str, probe: str) -> Protocol:
    """The protocol of that name under this probe, or the one that needs none."""
    for protocol in protocols():
        if protocol.name == name and protocol.probe in (probe, None):
            return protocol
    names = protocol_names()
    if name in names:
        raise InputError(f"--probe {probe} has no protocol {name}; use --protocol {' or '.join(probing_names(probe))}.")
    raise InputError(f"There is no protocol '{name}'; use {', '.join(names)}.{suggestion(name, names)}")


def giving(metric: str, method: str) -> Protocol | None:
    return next((each for each in protocols() if each.method.name == method and each.metric(metric)), None)


def measuring(metric: str, method: str) -> Protocol:
    """The protocol that gives this metric under this method."""
    if protocol := giving(metric, method):
        return protocol
    others = [name for name in probes() if giving(metric, name)]
    if not others:
        raise InputError(f"There is no metric '{metric}'.{suggestion(metric, comparable_metrics())}")
    raise InputError(f"The method {method} does not give {metric}; run and compare with --probe {others[0]}.")


def selectivity_of(metric: Metric) -> Metric:
    """Real labels' score minus that of shuffled ones."""
    return Metric(f"{metric.name}_selectivity", f"{metric.heading} selectivity", None)


def metrics() -> dict[str, Metric]:
    """In the order of a table's columns."""
    listed = [metric for protocol in protocols() for metric in protocol.metrics]
    listed += [selectivity_of(protocol.headline) for protocol in protocols()]
    return {metric.name: metric for metric in listed}


def comparable_metrics() -> list[str]:
    return [name for name, metric in metrics().items() if metric.compute]
