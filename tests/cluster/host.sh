#!/usr/bin/env bash
# One machine of the test lab, already in namespaces of its own: host.sh NAME ADDRESS FOLDER WHEELS
set -euo pipefail
name=$1 address=$2 folder=$3 wheels=$4
hostname "$name"
mkdir -p "$folder"/{tmp,wheels}
mount --bind "$wheels" "$folder/wheels"
mount --rbind "$folder" /mnt
mount --bind /mnt/tmp /tmp
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs /run
mkdir /run/sshd
sed 's#^root:.*#root:x:0:0::/mnt/home:/bin/bash#' /etc/passwd >/mnt/passwd
mount --bind /mnt/passwd /etc/passwd
printf '127.0.0.1 localhost\n%s %s\n' "$address" "$name" >/mnt/hosts
mount --bind /mnt/hosts /etc/hosts

until ip link show eth0 &>/dev/null; do sleep 0.1; done
# No default route: nothing beyond the lab can be reached.
ip address add "$address/24" dev eth0
ip link set eth0 up
ip link set lo up

ssh-keygen -q -t ed25519 -N '' -f /mnt/host_key
/usr/sbin/sshd -D -e -f /dev/null -h /mnt/host_key -o StrictModes=no -o PermitRootLogin=prohibit-password &
wait
