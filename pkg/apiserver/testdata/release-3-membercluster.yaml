apiVersion: federation.flotilla.dev/v1alpha1
kind: MemberCluster
metadata:
  annotations:
    key-19: Annotations-20
  creationTimestamp: "2030-01-02T03:00:10Z"
  deletionGracePeriodSeconds: 14
  deletionTimestamp: "2030-01-02T03:00:12Z"
  finalizers:
  - Finalizers-32
  generateName: GenerateName-4
  generation: 9
  labels:
    key-16: Labels-17
  managedFields:
  - apiVersion: APIVersion-37
    fieldsType: FieldsType-40
    fieldsV1:
      number: 42
    manager: Manager-35
    operation: Operation-36
    subresource: Subresource-43
    time: "2030-01-02T03:00:39Z"
  name: Name-3
  namespace: Namespace-5
  ownerReferences:
  - apiVersion: APIVersion-23
    blockOwnerDeletion: true
    controller: true
    kind: Kind-24
    name: Name-25
    uid: UID-26
  resourceVersion: ResourceVersion-8
  selfLink: SelfLink-6
  uid: UID-7
spec:
  agent: {}
  changes:
    allow:
    - Allow-89
    approval: true
    except:
      clusterBundles:
      - ClusterBundles-87
      namespaces:
      - Namespaces-85
    freezes:
    - from: "2030-01-02T03:01:19Z"
      reason: Reason-81
      until: "2030-01-02T03:01:20Z"
    windows:
    - duration: 1m15s
      schedule: Schedule-74
      timeZone: TimeZone-76
  deletionPolicy: DeletionPolicy-54
  kubeconfigSecretRef:
    key: Key-47
    name: Name-46
  maintenance: true
  paused: true
  proxy: {}
  source:
    kind: Kind-95
    name: Name-97
    namespace: Namespace-96
  taints:
  - effect: Effect-52
    key: Key-50
    value: Value-51
  tenants:
  - namespaceSelector:
      matchExpressions:
      - key: Key-64
        operator: Operator-65
        values:
        - Values-67
      matchLabels:
        key-60: MatchLabels-61
    serviceAccountName: ServiceAccountName-68
status:
  allocatable:
    key-113: 114Mi
  conditions:
  - lastTransitionTime: "2030-01-02T03:01:46Z"
    message: Message-108
    observedGeneration: 105
    reason: Reason-107
    status: Status-104
    type: Type-103
  id: ID-109
  kubernetesVersion: KubernetesVersion-110
  nodes: 111
  proxyEmergencies:
  - time: "2030-01-02T03:02:01Z"
    user: User-120
  tokenSecret: TokenSecret-117
  unknownOwners:
  - UnknownOwners-116
