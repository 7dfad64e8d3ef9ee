apiVersion: federation.flotilla.dev/v1alpha1
kind: Integration
metadata: {name: chat}
spec:
  type: Slack
  secretRef: {name: chat}
  notify: {bundleSelector: {matchLabels: {team: shop}}, events: [Stalled]}
