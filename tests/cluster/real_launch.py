"""`make test-cluster`: the commands of docs/cluster.md on cluster/onprem.yaml, against a head and a worker.

This process is the laptop. It and both hosts have their own network, process and mount namespaces, with no route out.
"""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pandas as pd

import tabmixer
from tests.support import ROOT

HOSTS = {"head": "10.77.0.2", "worker": "10.77.0.3"}


def sh(command, **options):
    return subprocess.run(command, shell=True, check=True, text=True, stdin=subprocess.DEVNULL, **options).stdout


def wait_for(what, condition, seconds):
    started = time.monotonic()
    while True:
        with suppress(OSError, subprocess.CalledProcessError):
            if result := condition():
                print(f"ok: {what} ({time.monotonic() - started:.0f} s)", flush=True)
                return result
        assert time.monotonic() - started < seconds, f"never happened: {what}"
        time.sleep(2)


def make_home(home):
    (home / ".ssh").mkdir(parents=True)
    # Keeps Ray from probing cloud metadata addresses.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return home


def start_host(name, lab, wheels):
    home = make_home(lab / name / "home")
    (home / ".ssh" / "authorized_keys").write_text((lab / "key.pub").read_text())
    python = Path(sys.base_prefix, "bin")
    (home / ".profile").write_text(f"export PATH={python}:$PATH PIP_NO_INDEX=1 PIP_FIND_LINKS=/mnt/wheels\n")
    (home / ".bashrc").touch()
    private = ["unshare", "--net", "--pid", "--fork", "--mount", "--uts", "--mount-proc"]
    script = ["bash", ROOT / "tests/cluster/host.sh", name, HOSTS[name], lab / name, wheels]
    host = subprocess.Popen(private + script, stderr=(lab / f"{name}.log").open("w"))
    wait_for(f"{name} has its namespaces", (lab / name / "passwd").exists, 10)
    sh(f"ip link add {name} master lab up type veth peer name eth0 netns {host.pid}")
    wait_for(f"{name} answers on port 22", lambda: socket.create_connection((HOSTS[name], 22), 1).close() is None, 20)


def prepare_laptop(lab):
    """A checkout whose cluster file has only its addresses and paths filled in."""
    checkout = lab / "checkout"
    (checkout / "results").mkdir(parents=True)
    sh(f"cp -r cluster tabmixer search_spaces pyproject.toml constraints.txt README.md {checkout}", cwd=ROOT)
    values = {"HEAD_ADDRESS": HOSTS["head"], "WORKER_ADDRESS": HOSTS["worker"], "SSH_USER": "root"}
    values["PRIVATE_KEY_PATH"] = str(lab / "key")
    file = checkout / "cluster" / "onprem.yaml"
    file.write_text(re.sub("|".join(values), lambda match: values[match[0]], file.read_text()))
    os.environ["HOME"], os.environ["TMPDIR"] = str(make_home(lab / "laptop")), str(lab)
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    os.chdir(checkout)


def documented_commands():
    blocks = re.findall(r"```sh\n(ray .*)\n```", (ROOT / "docs" / "cluster.md").read_text())
    return [block.replace("gpu.yaml", "onprem.yaml").replace("human_gene", "digits") for block in blocks]


def main(lab, wheels):
    assert os.getpid() == 1, "run `make test-cluster`: Ray's launcher kills processes by name"
    sh("ip link set lo up && ip link add lab up type bridge && ip address add 10.77.0.1/24 dev lab")
    sh(f"ssh-keygen -q -t ed25519 -N '' -f {lab}/key")
    for name in HOSTS:
        start_host(name, lab, wheels)
    prepare_laptop(lab)

    def on(name, command):
        ssh = f"ssh -q -i {lab}/key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null root@{HOSTS[name]}"
        return sh(f"{ssh} '{command}'", capture_output=True)

    def dashboard_trials():
        with build_opener(ProxyHandler({})).open("http://127.0.0.1:8080/api/studies/1", timeout=20) as response:
            return json.load(response)["trials"]

    up, start, dashboard, fetch, down = documented_commands()
    sh(up)
    sh(start)
    run = "results/digits"
    wait_for("the search has begun", lambda: on("head", f"ls {run}/study.db"), 120)
    forward = subprocess.Popen(f"exec {dashboard}", shell=True, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    wait_for("the worker has joined", lambda: on("worker", "pgrep raylet"), 600)
    wait_for("the dashboard shows trials through the forwarded port", dashboard_trials, 300)
    wait_for("the search has ended", lambda: on("head", f"ls {run}/trials.csv"), 900)
    print(on("head", "tmux capture-pane -p -S -100"))
    shown = len(dashboard_trials())
    forward.terminate()

    sh(fetch)
    trials = pd.read_csv("results/cluster/digits/trials.csv")
    by_host = trials.worker.str.partition(":")[0].value_counts().to_dict()
    assert by_host.get("worker"), by_host
    assert trials.state.isin(["COMPLETE", "PRUNED"]).sum() == len(trials) == shown
    assert tabmixer.load("results/cluster/digits").predict([[0] * 28]).shape == (1, 56)
    print(f"ok: the results came back; trials by host: {by_host}")

    sh(down)
    for name in HOSTS:
        wait_for(
            f"no Ray process is left on {name}", lambda n=name: not on(n, 'pgrep -f "[r]aylet|[g]cs_s|[r]ay::"; :'), 180
        )
    print("1 passed, 0 failed")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="lab-", ignore_cleanup_errors=True) as folder:
        try:
            main(Path(folder), Path(sys.argv[1]).resolve())
        except BaseException:
            subprocess.run(f"tail -n 30 {folder}/*.log {folder}/head/tmp/ray/session_latest/logs/monitor.*", shell=True)
            raise
