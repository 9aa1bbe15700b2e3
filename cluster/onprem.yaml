# A lab's own machines, over SSH. Fill in the four values in capitals; docs/cluster.md has the rest.
# Each machine needs rsync and the same python3 (3.11 or 3.12, with venv), the head also tmux,
# and one with a GPU its driver, gcc and Python's headers.
cluster_name: tabmixer-lab
auth_mode: token

provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [WORKER_ADDRESS]

auth:
  ssh_user: SSH_USER
  # Without a passphrase. It is copied to the head, which uses it to reach the workers.
  ssh_private_key: PRIVATE_KEY_PATH

# Relative to the folder in which `ray up` is run: the root of this repository.
# Its warning about mounting single files concerns Docker, which is not used.
file_mounts:
  ~/.tabmixer/install.sh: cluster/install.sh
  ~/.tabmixer/source/tabmixer: tabmixer
  ~/.tabmixer/source/pyproject.toml: pyproject.toml
  ~/.tabmixer/source/constraints.txt: constraints.txt
  ~/.tabmixer/source/README.md: README.md
  ~/search_spaces: search_spaces
rsync_exclude: ["__pycache__"]

setup_commands:
  - bash ~/.tabmixer/install.sh

# Each node announces the address that SSH reached it on, which matters on a machine with several.
# Without RAY_worker_niceness, Ray runs the trials at a niceness of 15.
head_start_ray_commands:
  - ray stop
  # Ray's newer autoscaler never starts a worker with this provider.
  - >-
    RAY_enable_autoscaler_v2=0 RAY_worker_niceness=0
    ray start --head --port=6379 --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3)
    --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - >-
    RAY_worker_niceness=0
    ray start --address=$RAY_HEAD_IP:6379 --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3)
    --disable-usage-stats
