apiVersion: federation.flotilla.dev/v1alpha1
artifacts:
- bytes: 244
  digest: Digest-243
  kind: Kind-241
  name: Name-242
  version: Version-245
author: Author-237
changeCause: ChangeCause-238
commits:
- author: Author-250
  commit: Commit-249
  source: Source-248
  subject: Subject-251
content:
  charts:
  - archive: Ynl0ZXM=
    chart: Chart-114
    clusterSelector:
      matchExpressions:
      - key: Key-179
        operator: Operator-180
        values:
        - Values-182
      matchLabels:
        key-175: MatchLabels-176
    clusters:
    - Clusters-171
    digest: Digest-116
    integers:
    - Integers-186
    lookupNamespaces:
    - LookupNamespaces-167
    memberValues:
    - clusterSelector:
        matchExpressions:
        - key: Key-153
          operator: Operator-154
          values:
          - Values-156
        matchLabels:
          key-149: MatchLabels-150
      clusters:
      - Clusters-145
      digest: Digest-160
      name: Name-142
      values:
        number: 158
      valuesFiles:
      - path: Path-164
        source: Source-163
      version: Version-159
    name: Name-112
    namespace: Namespace-118
    path: Path-188
    repository: Repository-113
    rerender: Rerender-184
    reseed: Reseed-168
    skipCRDs: true
    skipSchemaValidation: true
    source: Source-187
    values:
      number: 120
    valuesFiles:
    - path: Path-192
      source: Source-191
    valuesFrom:
    - clusterSelector:
        matchExpressions:
        - key: Key-136
          operator: Operator-137
          values:
          - Values-139
        matchLabels:
          key-132: MatchLabels-133
      clusters:
      - Clusters-128
      key: Key-125
      path: Path-123
      secret: Secret-124
    version: Version-115
  defaultNamespace: DefaultNamespace-103
  fromHost:
  - apiVersion: APIVersion-50
    as: As-65
    clusterSelector:
      matchExpressions:
      - key: Key-73
        operator: Operator-74
        values:
        - Values-76
      matchLabels:
        key-69: MatchLabels-70
    kind: Kind-51
    labelSelector:
      matchExpressions:
      - key: Key-61
        operator: Operator-62
        values:
        - Values-64
      matchLabels:
        key-57: MatchLabels-58
    name: Name-53
    namespace: Namespace-52
  health:
  - failed: Failed-109
    group: Group-106
    healthy: Healthy-108
    kind: Kind-107
  images:
  - name: Name-231
    paths:
    - Paths-236
    tag: Tag-232
    tagPattern: TagPattern-234
    version: Version-233
  overrides:
  - clusterSelector:
      matchExpressions:
      - key: Key-90
        operator: Operator-91
        values:
        - Values-93
      matchLabels:
        key-86: MatchLabels-87
    clusters:
    - Clusters-82
    name: Name-79
    patch:
      number: 101
    target:
      group: Group-96
      kind: Kind-97
      name: Name-99
      namespace: Namespace-98
    type: Type-100
  pruneAdopted: true
  resources:
  - number: 47
  restartOnChange: true
  sources:
  - folders:
    - clusterSelector:
        matchExpressions:
        - key: Key-225
          operator: Operator-226
          values:
          - Values-228
        matchLabels:
          key-221: MatchLabels-222
      clusters:
      - Clusters-217
      exclude:
      - Exclude-214
      name: Name-211
      path: Path-212
    interval: 3m28s
    name: Name-197
    ref:
      branch: Branch-201
      commit: Commit-203
      digest: Digest-204
      name: Name-206
      tag: Tag-202
      version: Version-205
    url: URL-198
  substitute: true
kind: ClusterBundleRevision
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
revision: 44
status:
  events:
  - message: Message-261
    revision: 256
    stage: Stage-260
    time: "2030-01-02T03:04:18Z"
    type: Type-257
    user: User-259
  outcome: Outcome-253
