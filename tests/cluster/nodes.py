"""A loopback Ray cluster with a head and no GPU, which obeys one command per line and answers each with a line."""

import os
import sys
from itertools import count

from tabmixer.workers.ray.runtime import quiet_ray

FIRST_GPU_ID = 100

answers = os.fdopen(os.dup(1), "w", buffering=1)
os.dup2(2, 1)

with quiet_ray(os.environ["RAY_AUTH_TOKEN"]):
    import ray
    from ray.cluster_utils import Cluster

    small = {"object_store_memory": 100 * 2**20, "include_dashboard": False}
    quick_to_notice = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 2, "_system_config": quick_to_notice, **small})
    ray.init(address=cluster.address)
    workers = []
    gpu_ids = count(FIRST_GPU_ID)
    print(cluster.address, file=answers)
    for command in map(str.strip, sys.stdin):
        if command.startswith("add"):
            # "add 2" adds a node with two GPUs. Their ids are unique in the cluster, and name no real GPU.
            ids = [str(next(gpu_ids)) for _ in range(int(command.removeprefix("add") or 1))]
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(ids)
            workers.append(cluster.add_node(num_cpus=1, num_gpus=len(ids), **small))
        elif command == "remove":
            cluster.remove_node(workers.pop(0), allow_graceful=False)
        groups = ray.util.placement_group_table().values()
        print(sum(group["bundles"][0].get("GPU", 0) for group in groups if group["state"] == "PENDING"), file=answers)
    ray.shutdown()
    cluster.shutdown()
