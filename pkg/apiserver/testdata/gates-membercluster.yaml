apiVersion: federation.flotilla.dev/v1alpha1
kind: MemberCluster
metadata: {name: eu-1}
spec:
  kubeconfigSecretRef: {name: eu-1}
  maintenance: true
  changes:
    approval: true
    windows: [{schedule: "0 2 * * 1-4", duration: 4h, timeZone: Europe/Berlin}]
    freezes: [{from: "2026-12-20T00:00:00Z", until: "2027-01-04T00:00:00Z", reason: holidays}]
