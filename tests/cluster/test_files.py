"""Every cluster file, checked offline."""

import json
import os
import re
import shlex
import subprocess
import sysconfig
import tomllib
import venv
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from unittest.mock import MagicMock

import botocore.session
import pytest
import yaml
from botocore.validate import validate_parameters
from packaging.requirements import Requirement
from packaging.version import Version
from ray.autoscaler._private.command_runner import _with_interactive
from ray.autoscaler._private.updater import NodeUpdater
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig
from ray.autoscaler.v2.scheduler import ResourceDemandScheduler, SchedulingRequest
from ray.autoscaler.v2.utils import ResourceRequestUtil

from tabmixer.workers.ray.autoscaler import AutoscalerCapacity, get_autoscaler_capacity
from tests.support import ROOT

CLUSTER = ROOT / "cluster"
GPUS_WITH_BF16 = {"g5.xlarge", "g6.xlarge"}


def prepared(name):
    return prepare_config(yaml.safe_load((CLUSTER / name).read_text()))


@pytest.fixture(params=["gpu.yaml", "onprem.yaml"])
def config(request):
    return prepared(request.param)


def test_rays_schema_accepts_it_and_knows_every_provider_key(config):
    validate_config(config)
    schema = json.loads((files("ray.autoscaler") / "ray-schema.json").read_text())
    assert config["provider"].keys() <= schema["properties"]["provider"]["properties"].keys()


def test_mounts_exist_and_hold_all_that_the_install_needs(config):
    mounts = config["file_mounts"]
    assert all((ROOT / local).exists() for local in mounts.values())
    source = {local for remote, local in mounts.items() if remote == f"~/.tabmixer/source/{local}"}
    assert source == {"tabmixer", "pyproject.toml", "constraints.txt", "README.md"}
    assert mounts["~/search_spaces"] == "search_spaces"
    assert config["rsync_exclude"] == ["__pycache__"], "an exclusion also applies to fetching the results"


def test_commands_parse_and_none_of_rays_defaults_remain(config):
    commands = {key: " ; ".join(value) for key, value in config.items() if key.endswith("_commands")}
    subprocess.run(["bash", "-n"], input="\n".join(commands.values()), text=True, check=True)
    assert config["auth_mode"] == "token"
    for role in "head", "worker":
        assert commands[f"{role}_setup_commands"].endswith("bash ~/.tabmixer/install.sh")
        assert "--disable-usage-stats" in commands[f"{role}_start_ray_commands"]
    assert "RAY_worker_niceness=0 ray start" in commands["worker_start_ray_commands"]
    assert "--dashboard-host=127.0.0.1" in commands["head_start_ray_commands"]
    assert not re.search(r"pip install|0\.0\.0\.0", " ".join(commands.values()))


def test_aws_accepts_each_machines_parameters():
    config, ec2 = prepared("gpu.yaml"), botocore.session.get_session().get_service_model("ec2")
    assert config["provider"]["cache_stopped_nodes"] is False
    for name, kind in config["available_node_types"].items():
        machine, is_head = kind["node_config"], name == config["head_node_type"]
        validate_parameters(machine | {"MinCount": 1, "MaxCount": 1}, ec2.operation_model("RunInstances").input_shape)
        assert machine["InstanceType"] in ec2.shape_for("InstanceType").enum
        assert (machine["InstanceType"] in GPUS_WITH_BF16) == ("InstanceMarketOptions" in machine) == (not is_head)
        assert kind.get("min_workers", 0) == 0


def test_the_autoscaler_asks_for_both_kinds_of_worker_so_that_either_can_be_refused():
    config = AutoscalingConfig(prepared("gpu.yaml"), skip_content_hash=True)
    request = SchedulingRequest(
        disable_launch_config_check=True,
        node_type_configs=config.get_node_type_configs(),
        max_num_nodes=config.get_max_num_nodes(),
        resource_requests=ResourceRequestUtil.group_by_count([ResourceRequestUtil.make({"GPU": 0.5})] * 8),
    )
    launches = ResourceDemandScheduler().schedule(request).to_launch
    assert {launch.instance_type: launch.count for launch in launches} == {"a10g": 2, "l4": 2}


@pytest.mark.parametrize("option", ["", "--no-restart", "--restart-only"])
def test_workers_get_the_heads_image_however_the_file_is_uploaded(option, tmp_path):
    config, uploaded = prepared("gpu.yaml"), tmp_path / "ray_bootstrap_config.yaml"

    def run_if_about_the_image(command, **_):
        if "cloud-init" in command:
            script = f"cloud-init() {{ echo ami-123; }}; {command}"
            subprocess.run(["bash", "-c", script], env={"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}, check=True)

    # A worker has no such file.
    for command in config["initialization_commands"]:
        run_if_about_the_image(command)
    updater = MagicMock(
        restart_only=option == "--restart-only",
        initialization_commands=config["initialization_commands"],
        setup_commands=config["head_setup_commands"],
        ray_start_commands=[] if option == "--no-restart" else config["head_start_ray_commands"],
        log_prefix="",
        runtime_hash="changed",
    )
    updater.sync_file_mounts = lambda *_, **__: uploaded.write_text(json.dumps(config))
    updater.cmd_runner.run = run_if_about_the_image
    NodeUpdater.do_update(updater)
    kinds = json.loads(uploaded.read_text())["available_node_types"].values()
    assert {kind["node_config"]["ImageId"] for kind in kinds} == {"ami-123"}


@pytest.mark.parametrize(
    ("name", "growth"),
    [
        ("gpu.yaml", AutoscalerCapacity(gpu_count=4, cpu_count=16)),
        ("onprem.yaml", AutoscalerCapacity(unknown_node_count=1)),
    ],
)
def test_the_search_reads_how_far_the_cluster_can_grow(name, growth, tmp_path, monkeypatch):
    (tmp_path / "ray_bootstrap_config.yaml").write_text(json.dumps(prepared(name)))
    monkeypatch.setenv("HOME", str(tmp_path))
    assert get_autoscaler_capacity() == growth


def test_kuberay_is_consistent():
    claim, cluster = yaml.safe_load_all((CLUSTER / "kuberay.yaml").read_text())
    spec = cluster["spec"]
    head, (group,) = spec["headGroupSpec"]["template"]["spec"], spec["workerGroupSpecs"]
    (driver,), (worker,) = head["containers"], group["template"]["spec"]["containers"]
    environment = {variable["name"]: variable["value"] for variable in driver["env"]}
    gpus = group["maxReplicas"] * worker["resources"]["limits"]["nvidia.com/gpu"]
    assert environment == {"RAY_USAGE_STATS_ENABLED": "0", "TABMIXER_MAX_GPUS": str(gpus)}
    assert (spec["authOptions"]["mode"], group["minReplicas"], driver["image"]) == ("token", 0, worker["image"])
    assert head["restartPolicy"] == group["template"]["spec"]["restartPolicy"] == "Never"
    assert {"name": "RAY_worker_niceness", "value": "0"} in worker["env"]
    assert head["volumes"][0]["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
    dockerfile = (CLUSTER / "Dockerfile").read_text()
    assert "ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64" in dockerfile
    workdir = re.search("WORKDIR (.*)", dockerfile)[1]
    assert driver["volumeMounts"] == [{"name": head["volumes"][0]["name"], "mountPath": f"{workdir}/results"}]
    copied = " ".join(re.findall(r"COPY (?:--\S+ )?(.*) \S+", dockerfile)).split()
    assert all((ROOT / path).exists() for path in copied)
    assert {f"!{path}" for path in copied} < set((CLUSTER / "Dockerfile.dockerignore").read_text().split())


def test_there_is_one_ray_version_throughout():
    pinned = re.search("^ray==(.*)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)[1]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = map(Requirement, project["dependencies"] + project["optional-dependencies"]["cluster"])
    assert [pinned in requirement.specifier for requirement in requirements if requirement.name == "ray"] == [True] * 2
    assert re.findall(r"\b2\.\d+\.\d+\b", "".join(file.read_text() for file in CLUSTER.iterdir())) == [pinned]
    assert all("--constraint" in (CLUSTER / name).read_text() for name in ("install.sh", "Dockerfile"))
    assert version("ray") == pinned


def get_version_specifier(name):
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return next(requirement.specifier for requirement in map(Requirement, dependencies) if requirement.name == name)


@pytest.mark.parametrize("name", ["optuna", "optuna-dashboard"])
def test_only_the_tested_minor_version_is_accepted(name):
    major, minor = Version(version(name)).release[:2]
    candidates = [f"{major}.{minor - 1}.99", version(name), f"{major}.{minor}.99", f"{major}.{minor + 1}.0"]
    assert list(get_version_specifier(name).filter(candidates)) == candidates[1:3]


def test_sqlalchemy_versions_that_optuna_cannot_load_are_rejected():
    candidates = ["2.0.23", "2.0.29", "2.0.30", version("sqlalchemy")]
    assert list(get_version_specifier("sqlalchemy").filter(candidates)) == candidates[2:]


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def aws_home(tmp_path):
    """A home directory whose profile sets LD_LIBRARY_PATH, and whose stub programs log that variable to ~/calls."""
    (tmp_path / ".bash_profile").write_text("export LD_LIBRARY_PATH=/usr/local/cuda/lib64 PATH=~/bin:/usr/bin:/bin\n")
    (tmp_path / ".bashrc").write_text("# No trailing newline")
    for program in "bin/ray", "bin/python", "bin/sudo", ".tabmixer/install.sh":
        write_script(tmp_path / program, 'echo "${0##*/} ${LD_LIBRARY_PATH-unset}" >>~/calls')
    return tmp_path


def run_in_login_shell(command, home):
    """Run `command` in the shell that Ray's launcher starts over SSH."""
    environment = {"HOME": str(home), "PATH": "/usr/bin:/bin"}
    subprocess.run(
        " ".join(_with_interactive(command)), shell=True, env=environment, start_new_session=True, check=True
    )


@pytest.mark.parametrize("role", ["head", "worker"])
def test_ray_starts_without_the_images_library_path(role, aws_home):
    command = prepared("gpu.yaml")[f"{role}_start_ray_commands"][-1]
    run_in_login_shell(command.replace("ray start", "~/bin/ray start"), aws_home)
    assert (aws_home / "calls").read_text() == "ray unset\n"


def test_the_installer_and_the_driver_run_without_the_images_library_path(aws_home):
    for command in [*prepared("gpu.yaml")["head_setup_commands"] * 2, "python -m tabmixer.search"]:
        run_in_login_shell(command, aws_home)
    calls = [call for call in (aws_home / "calls").read_text().splitlines() if not call.startswith("sudo")]
    assert calls == ["install.sh unset", "install.sh unset", "python unset"]
    assert (aws_home / ".bashrc").read_text().count("LD_LIBRARY_PATH") == 1


def write_stub_package(directory):
    """Write a `tabmixer` package whose `load_kernels` prints the path of its module, and return that path."""
    module = directory / "tabmixer/model/cpu/network.py"
    module.parent.mkdir(parents=True)
    (directory / "tabmixer/__init__.py").touch()
    module.write_text("def load_kernels():\n    print(__file__)\n")
    return module


def test_the_installer_compiles_the_kernels_of_the_installed_package(tmp_path):
    source, environment_directory = tmp_path / ".tabmixer/source", tmp_path / ".tabmixer/venv"
    venv.create(environment_directory, symlinks=True)
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": environment_directory}))
    write_stub_package(source)
    write_script(environment_directory / "bin/pip", f"cp -r source/tabmixer '{site_packages}'")
    environment = {"HOME": str(tmp_path), "PYTHONPATH": str(source)}
    environment["PATH"] = f"{environment_directory / 'bin'}:{os.environ['PATH']}"
    output = subprocess.check_output(["bash", CLUSTER / "install.sh"], env=environment, text=True)
    assert output == f"{site_packages}/tabmixer/model/cpu/network.py\n"


def test_the_image_and_the_head_pod_compile_the_kernels_as_the_runtime_user(tmp_path):
    runtime_instructions = (CLUSTER / "Dockerfile").read_text().partition("\nUSER 1000\n")[2]
    cache_directory, command = re.search(r"ENV NUMBA_CACHE_DIR=(.*)\nRUN (.*)", runtime_instructions).groups()
    _, cluster = yaml.safe_load_all((CLUSTER / "kuberay.yaml").read_text())
    (head,) = cluster["spec"]["headGroupSpec"]["template"]["spec"]["containers"]
    assert Path(cache_directory).is_relative_to("/home/ray")
    assert not any(Path(cache_directory).is_relative_to(mount["mountPath"]) for mount in head["volumeMounts"])
    assert head["lifecycle"]["postStart"]["exec"]["command"] == shlex.split(command)

    venv.create(tmp_path / "venv", symlinks=True)
    installed_module = write_stub_package(Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path / "venv"})))
    write_stub_package(tmp_path)
    output = subprocess.check_output(
        shlex.split(command), cwd=tmp_path, env={"PATH": f"{tmp_path}/venv/bin"}, text=True
    )
    assert output == f"{installed_module}\n"
