"""The resources that a cluster's autoscaler can launch."""

import os
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML

from tabmixer.errors import InputError


@dataclass(frozen=True)
class AutoscalerCapacity:
    gpu_count: int = 0
    cpu_count: int = 0
    unknown_node_count: int = 0
    """Nodes whose resources are known only once they join."""


def get_autoscaler_capacity() -> AutoscalerCapacity:
    if declared := os.environ.get("TABMIXER_MAX_GPUS"):
        if not declared.isdecimal():
            raise InputError(f"TABMIXER_MAX_GPUS must be a whole number, not {declared!r}")
        return AutoscalerCapacity(gpu_count=int(declared))
    # `ray up` leaves the cluster's file on the head, with each cloud node type's resources filled in.
    path = Path.home() / "ray_bootstrap_config.yaml"
    config = (YAML(typ="safe").load(path) if path.exists() else None) or {}
    node_types = config.get("available_node_types", {}).values()
    nodes = [node_type.get("resources", {}) for node_type in node_types for _ in range(node_type.get("max_workers", 0))]

    def get_max_total(resource: str) -> int:
        amounts = sorted((node.get(resource, 0) for node in nodes), reverse=True)
        return int(sum(amounts[: config.get("max_workers")]))

    return AutoscalerCapacity(get_max_total("GPU"), get_max_total("CPU"), nodes.count({}))
