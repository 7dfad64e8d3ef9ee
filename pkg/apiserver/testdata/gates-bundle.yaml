apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata: {name: web, namespace: shop}
spec:
  placement: {clusters: [eu-1]}
  rollout:
    stages:
      - name: canary
        clusters: [eu-1]
        checks: [{name: errors, integration: prometheus, query: errors, pass: value < 1, interval: 30s, failureLimit: 1}]
status:
  revision: 2
  authors: [{user: ann, revision: 2}]
  memberApprovals: [{user: bob, time: "2027-01-01T00:00:00Z", revision: 2, clusters: [eu-1]}]
  emergency: {user: eve, time: "2027-01-01T00:00:00Z", revision: 1, reason: down, clusters: [eu-1]}
  rollout:
    revision: 2
    phase: Paused
    cluster: eu-1
    checks: [{name: errors, cluster: eu-1, verdict: Failed, since: "2027-01-01T00:00:00Z", value: "2", message: high, failures: 2}]
  clusters:
    - {name: eu-1, state: Pending, placement: Placed, maintenance: Settled, returnRevision: 1, gate: {reason: Frozen, revision: 2, until: "2027-01-04T00:00:00Z"}}
