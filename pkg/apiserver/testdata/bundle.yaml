apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: web
  namespace: shop
  generation: 3
  finalizers: [flotilla.dev/delivery]
  uid: 00000000-0000-0000-0000-000000000001
  creationTimestamp: "2026-01-01T00:00:00Z"
spec:
  resources:
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 4}}
  fromHost:
  - {apiVersion: v1, kind: Secret, namespace: shop, name: tls}
  - {apiVersion: v1, kind: ConfigMap, labelSelector: {matchLabels: {app: web}}}
  overrides:
  - name: eu
    clusterSelector: {matchLabels: {region: eu}}
    target: {group: apps, kind: Deployment, namespace: shop, name: web}
    type: Merge
    patch: {spec: {paused: null}}
  substitute: true
  health: [{group: apps, kind: Deployment, healthy: has(object.status), failed: "false"}]
  placement:
    clusterSelector: {}
    tolerations: [{key: edge, operator: Equal, value: "true", effect: NoSchedule}]
    count: 2
    spreadBy: [region]
    failoverAfter: 5m
    maxWithdrawals: 1
  replicas:
  - target: {group: ""}
    weights: [{clusters: [eu-1], weight: 0, min: 1, max: 3}]
  dependsOn: [{name: base, kind: ClusterBundle}]
  rollout:
    stages: [{name: canary, clusters: [eu-1], maxUnavailable: 50%, soak: 1m, approval: true}]
    progressDeadline: 2m
    onFailure: Rollback
  adoption: IfIdentical
  drift: {mode: Report, ignore: [{target: {name: web}, paths: [/spec/replicas]}]}
  deletionPolicy: Orphan
  suspend: true
  revisionHistoryLimit: 0
status:
  observedGeneration: 3
  conditions:
  - {type: Ready, status: "False", reason: Progressing, message: waiting, observedGeneration: 3, lastTransitionTime: "2026-01-01T00:01:00Z"}
  summary: {placed: 3, applied: 2, ready: 1}
  inventory: {kinds: [{group: apps, kind: Deployment}], clusters: [eu-1]}
  clusters:
  - name: eu-1
    state: Progressing
    reason: NotReady
    message: starting
    objects: [{group: apps, kind: Deployment, namespace: shop, name: web, state: Progressing, reason: NotReady, message: starting}]
    placement: Placed
    revision: 2
    stage: canary
    progressingSince: "2026-01-01T00:02:00Z"
    replicas: [{group: apps, kind: Deployment, namespace: shop, name: web, replicas: 2, maxReplicas: 3}]
    serviceAccountName: deployer
    jobs: [{hash: 0123456789ab, failed: true}]
  excluded: [{reason: Tainted, message: not tolerated, count: 1, clusters: [us-1]}]
  revision: 2
  lastGoodRevision: 1
  rollout:
    revision: 2
    phase: Blocked
    stage: canary
    reason: MemberUnreachable
    message: waiting
    soakStartedAt: "2026-01-01T00:03:00Z"
    approvals: [{stage: canary, user: approver, time: "2026-01-01T00:04:00Z", skipped: [eu-2]}]
  withdrawals:
    recent: [{time: "2026-01-01T00:05:00Z", count: 1}]
    approval: {user: approver, time: "2026-01-01T00:06:00Z", clusters: [us-2]}
