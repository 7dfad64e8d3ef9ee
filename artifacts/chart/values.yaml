image:
  # `make image` builds it, and pushes it where the host can pull it.
  repository: flotilla-apiserver
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Render the Namespace too, at the restricted Pod Security level. For `helm template`;
# `helm install` has --create-namespace.
createNamespace: false

# More than one needs etcd.servers.
replicas: 1

# The port on which the host's kube-apiserver reaches the pod. 0 is 10250, which the firewall of a private GKE
# cluster lets through; with hostNetwork it is 8443, because the kubelet has 10250.
port: 0

# The port on which replicas reach each other. Unused with the embedded etcd.
peerPort: 8444

# For hosts whose control plane cannot reach the pod network. Needs the privileged Pod Security level.
hostNetwork: false

# Tells two hubs that share a member apart. Defaults to the UID of the host's kube-system.
hubName: ""

# The most concurrent requests to each member. 0 keeps the server's default.
memberInflight: 0

# Credential plugins that a member's kubeconfig may run. The image must hold them.
allowExec: []

# Namespaces of the host whose clusters become members. The kinds are clusterapi, clusterprofile and argocd:
#   - {kind: clusterapi, namespace: fleet}
memberSources: []

# A Secret whose key providers.json has the credential plugins for ClusterProfiles. The image must hold them.
clusterProfileProviderSecret: ""

# The volume of the embedded etcd. Unused with etcd.servers.
storage:
  size: 8Gi
  className: ""
  # How large the etcd in it may be. The volume needs twice this, and 2Gi more. "" keeps the server's default, 2Gi.
  etcdSize: ""

# What the Bundles of one namespace may take. "" and 0 keep the server's defaults: 192Mi, 192Mi and 2000000.
namespaceLimits:
  storedSize: ""
  decodedSize: ""
  deliveredObjects: 0

etcd:
  # URLs of an external etcd, in place of the embedded one.
  servers: []
  # A Secret with ca.crt, tls.crt and tls.key for that etcd.
  tlsSecret: ""

# A Secret whose key config.yaml holds an EncryptionConfiguration. Turns on encryption at rest.
encryptionSecret: ""

# By default the server makes and renews its own serving certificate.
tls:
  # A Secret with tls.crt and tls.key for flotilla.<namespace>.svc.
  secret: ""
  # The PEM certificate of its issuer. Leave it out if something injects it through apiServiceAnnotations.
  caBundle: ""

apiServiceAnnotations: {}

# Kinds that fromHost may read, beside Secrets and ConfigMaps:
#   - {apiGroups: [networking.k8s.io], resources: [networkpolicies]}
fromHost: []

# Renders of charts take at most half of a memory limit.
resources:
  requests:
    cpu: 100m
    memory: 256Mi

extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
serviceAccountAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
