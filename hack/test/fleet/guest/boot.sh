#!/bin/sh
# The first process of the real node. It does what a distribution's init system would, and runs the node's programs.
set -eu
export PATH=/usr/sbin:/usr/bin
# If this script just ended, the kernel's panic would push the cause out of the end of the log.
trap 'poweroff -f' EXIT

mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mkdir -p /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs run /run
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount --make-rshared /
echo '+cpu +cpuset +memory +pids' >/sys/fs/cgroup/cgroup.subtree_control

hostname {{ .Node }}
echo 'root:x:0:0::/root:/bin/sh' >/etc/passwd
echo 'root:x:0:' >/etc/group
echo '127.0.0.1 localhost' >/etc/hosts
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
: >/etc/resolv.conf

modprobe -a virtio_net overlay veth br_netfilter nf_conntrack
ip link set lo up
ip address add {{ .NodeIP }}/24 dev eth0
ip link set eth0 up
ip route add default via {{ .GatewayIP }}
echo 1 >/proc/sys/net/ipv4/ip_forward

# Like a new disk, each volume belongs to root.
mkdir -p {{ range .Volumes }} {{ . }}{{ end }}

containerd --config /etc/node/containerd.toml --log-level warn &
until [ -S /run/containerd/containerd.sock ]; do sleep 1; done
kube-proxy --kubeconfig /etc/node/kubeconfig --cluster-cidr {{ .PodRange }} --conntrack-max-per-core 0 &
kubelet --kubeconfig /etc/node/kubeconfig --config /etc/node/kubelet.yaml --node-ip {{ .NodeIP }} &
# Waiting also reaps the processes that lose their parent. When the kubelet ends, so does the machine.
wait $!
