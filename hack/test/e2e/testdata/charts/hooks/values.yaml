value: one
hooks:
  - {name: z-first, kind: ConfigMap, events: "pre-install,pre-upgrade", weight: -5, policy: hook-succeeded}
  - {name: b-tie, kind: Job, events: "pre-install,pre-upgrade", weight: 0}
  - {name: a-tie, kind: ConfigMap, events: "pre-install,pre-upgrade", weight: 0}
  - {name: both, kind: Job, events: "pre-install,post-install,post-upgrade", weight: 10, policy: "before-hook-creation,hook-succeeded"}
  - {name: only-upgrade, kind: ConfigMap, events: post-upgrade, weight: 2}
  - {name: undo, kind: ConfigMap, events: "pre-rollback,post-rollback", weight: 0}
  - {name: before-delete, kind: Job, events: pre-delete, weight: 0, policy: hook-succeeded}
  - {name: after-delete, kind: ConfigMap, events: post-delete, weight: 0, policy: hook-succeeded}
  - {name: only-test, kind: ConfigMap, events: test, weight: 0}
