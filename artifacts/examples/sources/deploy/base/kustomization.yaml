resources:
  - greeting.yaml
