apiVersion: federation.flotilla.dev/v1alpha1
data: Ynl0ZXM=
kind: ChartPart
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
