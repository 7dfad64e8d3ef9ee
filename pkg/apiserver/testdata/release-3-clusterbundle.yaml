apiVersion: federation.flotilla.dev/v1alpha1
kind: ClusterBundle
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
  adoption: Adoption-357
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
  deletionPolicy: DeletionPolicy-375
  dependsOn:
  - kind: Kind-320
    name: Name-319
  drift:
    ignore:
    - paths:
      - Paths-369
      target:
        group: Group-364
        kind: Kind-365
        name: Name-367
        namespace: Namespace-366
    mode: Mode-359
    undeclared:
      managers:
      - Managers-374
      mode: Mode-372
  follow:
    interval: 6m24s
    minAge: 6m26s
    paused: true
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
  maxPrunes: 380%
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
  placement:
    clusterSelector:
      matchExpressions:
      - key: Key-248
        operator: Operator-249
        values:
        - Values-251
      matchLabels:
        key-244: MatchLabels-245
    clusters:
    - Clusters-240
    count: 259
    failbackAfter: 4m44s
    failoverAfter: 4m23s
    maxWithdrawals: 265%
    preferences:
    - clusterSelector:
        matchExpressions:
        - key: Key-279
          operator: Operator-280
          values:
          - Values-282
        matchLabels:
          key-275: MatchLabels-276
      clusters:
      - Clusters-271
      name: Name-268
    spreadBy:
    - SpreadBy-261
    tolerations:
    - effect: Effect-257
      key: Key-254
      operator: Operator-255
      value: Value-256
  promoteFrom:
    automatic: true
    kind: Kind-392
    name: Name-390
    namespace: Namespace-391
    soak: 6m35s
  pruneAdopted: true
  replicas:
  - rescheduleAfter: 5m16s
    strategy: Strategy-293
    target:
      group: Group-289
      kind: Kind-290
      name: Name-292
      namespace: Namespace-291
    weights:
    - clusterSelector:
        matchExpressions:
        - key: Key-306
          operator: Operator-307
          values:
          - Values-309
        matchLabels:
          key-302: MatchLabels-303
      clusters:
      - Clusters-298
      max: 314
      min: 312
      weight: 311
  resources:
  - number: 47
  restartOnChange: true
  revisionHistoryLimit: 378
  rollout:
    onFailure: OnFailure-356
    progressDeadline: 5m55s
    stages:
    - approval: true
      checks:
      - failureLimit: 353
        integration: Integration-348
        interval: 5m52s
        name: Name-347
        pass: Pass-350
        query: Query-349
      clusterSelector:
        matchExpressions:
        - key: Key-336
          operator: Operator-337
          values:
          - Values-339
        matchLabels:
          key-332: MatchLabels-333
      clusters:
      - Clusters-328
      maxUnavailable: 341%
      name: Name-325
      soak: 5m43s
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
  suspend: true
status:
  authors:
  - generation: 575
    revision: 574
    user: User-573
  chartPins:
  - bytes: 568
    chart: Chart-565
    digest: Digest-567
    firstRevision: 569
    lastRevision: 570
    repository: Repository-564
    version: Version-566
  clusters:
  - gate:
      changes:
        hostValues: true
        removal: true
        restore: true
        revision: true
        scaling: true
        settings: true
      id: ID-487
      notReadySince: "2030-01-02T03:08:16Z"
      reason: Reason-483
      revision: 484
      until: "2030-01-02T03:08:06Z"
    givesWay: true
    jobs:
    - cluster: Cluster-472
      failed: true
      hash: Hash-470
    maintenance: Maintenance-497
    mayBeAhead: true
    message: Message-423
    name: Name-420
    objects:
    - group: Group-427
      kind: Kind-428
      message: Message-433
      name: Name-430
      namespace: Namespace-429
      reason: Reason-432
      state: State-431
    placement: Placement-434
    preference: Preference-507
    progressingSince: "2030-01-02T03:07:18Z"
    pruneHold:
      allowed: 476
      objects: 475
      sample:
      - Sample-478
    reason: Reason-422
    record:
      cluster: Cluster-504
      id: ID-505
      serial: 506
    relapsed: true
    replicas:
    - detail:
        arriving: true
        failback:
          replicas: 462
          since: "2030-01-02T03:07:41Z"
        kept:
          maxReplicas: 457
          replicas: 455
        limit: 466
        rescheduled: true
        room: 452
        unschedulable: 463
      group: Group-442
      kind: Kind-443
      maxReplicas: 448
      name: Name-445
      namespace: Namespace-444
      replicas: 446
    returnRevision: 498
    revision: 435
    serviceAccountName: ServiceAccountName-467
    stage: Stage-436
    state: State-421
    terms: 501
    withdrawnAt: "2030-01-02T03:08:00Z"
  conditions:
  - lastTransitionTime: "2030-01-02T03:06:43Z"
    message: Message-405
    observedGeneration: 402
    reason: Reason-404
    status: Status-401
    type: Type-400
  drawsApproval:
    draws: Draws-634
    revision: 633
    time: "2030-01-02T03:10:32Z"
    user: User-631
  emergency:
    clusters:
    - Clusters-591
    generation: 592
    hostValues: HostValues-593
    reason: Reason-589
    revision: 588
    time: "2030-01-02T03:09:47Z"
    user: User-586
  events:
  - message: Message-804
    revision: 799
    stage: Stage-803
    time: "2030-01-02T03:13:21Z"
    type: Type-800
    user: User-802
  excluded:
  - clusters:
    - Clusters-515
    count: 513
    message: Message-512
    reason: Reason-511
  goodRevisions:
  - commits:
    - author: Author-794
      commit: Commit-793
      source: Source-792
      subject: Subject-795
    lasted: 13m9s
    revision: 785
    rolledBack: true
    since: "2030-01-02T03:13:07Z"
  inventory:
    clusters:
    - Clusters-416
    kinds:
    - group: Group-413
      kind: Kind-414
    record: true
  lastGoodRevision: 517
  lostRecordApproval:
    clusters:
    - Clusters-640
    time: "2030-01-02T03:10:38Z"
    user: User-637
  memberApprovals:
  - clusters:
    - Clusters-582
    id: ID-583
    revision: 580
    time: "2030-01-02T03:09:39Z"
    user: User-578
  observedGeneration: 397
  placement:
    failbacks:
    - name: Name-810
      since: "2030-01-02T03:13:31Z"
    rebalance:
      observed: 815
      requested: 814
      users:
      - Users-818
      waiting: true
    rules: Rules-807
  promotion:
    last:
      offer:
        commits:
        - author: Author-725
          commit: Commit-724
          source: Source-723
          subject: Subject-726
        from: From-718
        id: ID-720
        revision: 719
        versions:
        - bytes: 734
          digest: Digest-733
          kind: Kind-729
          name: Name-730
          repository: Repository-731
          version: Version-732
      passedOver: 737
      time: "2030-01-02T03:12:16Z"
      user: User-735
    message: Message-782
    next:
      commits:
      - author: Author-771
        commit: Commit-770
        source: Source-769
        subject: Subject-772
      from: From-764
      id: ID-766
      revision: 765
      versions:
      - bytes: 780
        digest: Digest-779
        kind: Kind-775
        name: Name-776
        repository: Repository-777
        version: Version-778
    reason: Reason-781
    refusal: Refusal-761
    requested:
      offer:
        commits:
        - author: Author-748
          commit: Commit-747
          source: Source-746
          subject: Subject-749
        from: From-741
        id: ID-743
        revision: 742
        versions:
        - bytes: 757
          digest: Digest-756
          kind: Kind-752
          name: Name-753
          repository: Repository-754
          version: Version-755
      passedOver: 760
      time: "2030-01-02T03:12:39Z"
      user: User-758
  pruneApproval:
    objects: 561
    revision: 560
    time: "2030-01-02T03:09:19Z"
    user: User-558
  refresh:
    observed: 678
    requested: 677
  restoredRevision: 594
  revision: 516
  rollout:
    approvals:
    - skipped:
      - Skipped-533
      stage: Stage-529
      time: "2030-01-02T03:08:51Z"
      user: User-530
    checks:
    - cluster: Cluster-537
      failures: 542
      message: Message-541
      name: Name-536
      since: "2030-01-02T03:08:59Z"
      value: Value-540
      verdict: Verdict-538
    cluster: Cluster-543
    message: Message-524
    phase: Phase-521
    reason: Reason-523
    revision: 520
    soakStartedAt: "2030-01-02T03:08:46Z"
    stage: Stage-522
  sourcePins:
  - artifacts:
    - bytes: 671
      digest: Digest-670
      kind: Kind-668
      name: Name-669
      version: Version-672
    author: Author-663
    commit: Commit-662
    firstRevision: 673
    lastRevision: 674
    source: Source-661
    specDigest: SpecDigest-665
    subject: Subject-664
  sources:
  - changedAt: "2030-01-02T03:10:46Z"
    commit: Commit-644
    failure:
      commit: Commit-651
      message: Message-650
      reason: Reason-649
      since: "2030-01-02T03:10:52Z"
    held:
      commit: Commit-655
      digest: Digest-656
    name: Name-643
    waiting: Waiting-657
  summary:
    applied: 408
    placed: 407
    ready: 409
  terms:
  - base: 628
    generation: 597
    hostValues:
    - digests:
      - Digests-625
      reference: Reference-623
    placement: Placement-626
    replicas: Replicas-627
    settings:
      adoption: Adoption-600
      drift:
        ignore:
        - paths:
          - Paths-612
          target:
            group: Group-607
            kind: Kind-608
            name: Name-610
            namespace: Namespace-609
        mode: Mode-602
        undeclared:
          managers:
          - Managers-617
          mode: Mode-615
      maxPrunes: 619%
      skipDeleteHooks: true
  versionPins:
  - bytes: 710
    digest: Digest-709
    firstRevision: 711
    kind: Kind-705
    lastRevision: 712
    name: Name-706
    repository: Repository-707
    version: Version-708
  versions:
  - failure:
      commit: Commit-700
      message: Message-699
      reason: Reason-698
      since: "2030-01-02T03:11:41Z"
    held:
      digest: Digest-694
      reason: Reason-695
      version: Version-693
    kind: Kind-681
    message: Message-690
    name: Name-682
    newer:
    - digest: Digest-687
      seenAt: "2030-01-02T03:11:28Z"
      version: Version-686
    reason: Reason-689
    version: Version-683
  withdrawals:
    approval:
      clusters:
      - Clusters-555
      time: "2030-01-02T03:09:13Z"
      user: User-552
    recent:
    - count: 549
      time: "2030-01-02T03:09:08Z"
