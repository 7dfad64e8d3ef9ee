resources:
  - ../base
patches:
  - target: {kind: ConfigMap, name: greeting}
    patch: |
      - {op: add, path: /data/currency, value: USD}
