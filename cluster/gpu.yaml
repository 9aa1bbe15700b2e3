# AWS: a small on-demand head, and spot GPU workers that come with a search and go when idle.
# docs/cluster.md has the commands, the costs and the open ports.
# Deploy cluster/aws-stack.yaml first, with this cluster_name and region: `ray up` finds its security group and instance
# profile by name. Without it, Ray creates its own, with SSH open to any address and full access to EC2 and S3.
cluster_name: tabmixer
auth_mode: token
max_workers: 4
upscaling_speed: 4
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a,us-west-2b,us-west-2c
  # Stopped machines would keep their disks, and go on costing money.
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # It runs the driver and holds the study; it never trains.
    resources: {CPU: 0}
    max_workers: 0
    node_config:
      InstanceType: m6i.large
      # Uncomment if the stack was deployed with InstanceProfileName=tabmixer-head.
      # IamInstanceProfile: {Name: tabmixer-head}
      # AWS's current Ubuntu 24.04 image with the NVIDIA driver, in any region.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      MetadataOptions: &metadata {HttpTokens: required}
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 120, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
  # Two kinds, which both run the fused path. The autoscaler keeps asking for a kind that has no spot capacity,
  # so each is capped below the cluster's maximum: the other kind is then launched too.
  a10g:
    resources: {CPU: 4, GPU: 1}
    min_workers: 0
    max_workers: 2
    node_config:
      InstanceType: g5.xlarge
      ImageId: *image
      MetadataOptions: *metadata
      BlockDeviceMappings: *disk
      InstanceMarketOptions: {MarketType: spot}
  l4:
    resources: {CPU: 4, GPU: 1}
    min_workers: 0
    max_workers: 2
    node_config:
      InstanceType: g6.xlarge
      ImageId: *image
      MetadataOptions: *metadata
      BlockDeviceMappings: *disk
      InstanceMarketOptions: {MarketType: spot}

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

# These follow every upload of this file to the head, also under --no-restart and --restart-only.
initialization_commands:
  - cloud-init status --wait || true
  # Workers get the head's own image: the head's role may not read the parameter, which may also move on.
  - >-
    [ ! -f ~/ray_bootstrap_config.yaml ] || { image=$(cloud-init query ds.meta_data.ami_id) &&
    sed -i "s#resolve:ssm:[a-z0-9/_.-]*/ami-id#$image#g" ~/ray_bootstrap_config.yaml; }

setup_commands:
  # Triton builds its launcher with a C compiler. A new machine may still be running its own updates.
  - for try in 1 2 3 4 5; do sudo apt-get update -q && break; sleep 20; done
  - sudo DEBIAN_FRONTEND=noninteractive apt-get install -qy -o DPkg::Lock::Timeout=600 python3-venv python3-dev gcc tmux
  # The image's login profile puts its CUDA and cuDNN on LD_LIBRARY_PATH, where they override those of torch's wheels.
  # The driver loads them too, even without a GPU. Each later command, and `ray exec`, reads ~/.bashrc after that profile.
  - grep -qx 'unset LD_LIBRARY_PATH' ~/.bashrc || printf '\nunset LD_LIBRARY_PATH\n' >>~/.bashrc
  - bash ~/.tabmixer/install.sh
# Empty, or Ray would add commands of its own.
head_setup_commands: []
worker_setup_commands: []

# These unset LD_LIBRARY_PATH too, because --restart-only skips the setup commands.
head_start_ray_commands:
  - ray stop
  - >-
    unset LD_LIBRARY_PATH; ulimit -n 65536;
    ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  # Otherwise Ray runs the trials at a niceness of 15.
  - >-
    unset LD_LIBRARY_PATH; ulimit -n 65536;
    RAY_worker_niceness=0 ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
