apiVersion: federation.flotilla.dev/v1alpha1
kind: ChartPart
metadata:
  name: 0eb3e36bfb24dcd9bb1d1bece1531216b59539a8fde17ee80224af0653c92aa3-0
  uid: 00000000-0000-0000-0000-000000000001
  creationTimestamp: "2026-01-01T00:00:00Z"
data: YXJjaGl2ZQ==
