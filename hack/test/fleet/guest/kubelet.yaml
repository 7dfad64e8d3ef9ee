apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509: {clientCAFile: /etc/node/ca.crt}
authorization: {mode: AlwaysAllow}
# There is no systemd. A container still gets its own limits.
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
serializeImagePulls: false
# An emulated CPU that shares a busy machine is slow.
runtimeRequestTimeout: 10m
