apiVersion: federation.flotilla.dev/v1alpha1
kind: Integration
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
  commitStatus: CommitStatus-77
  namespaceSelector:
    matchExpressions:
    - key: Key-58
      operator: Operator-59
      values:
      - Values-61
    matchLabels:
      key-54: MatchLabels-55
  notify:
    bundleSelector:
      matchExpressions:
      - key: Key-71
        operator: Operator-72
        values:
        - Values-74
      matchLabels:
        key-67: MatchLabels-68
    events:
    - Events-76
  plainHTTP: true
  secretRef:
    name: Name-50
  type: Type-45
  url: URL-46
status:
  conditions:
  - lastTransitionTime: "2030-01-02T03:01:24Z"
    message: Message-86
    observedGeneration: 83
    reason: Reason-85
    status: Status-82
    type: Type-81
