apiVersion: v2
name: parent
version: 1.2.3
appVersion: "4.5"
dependencies:
  - {name: child, version: 1.0.0, alias: first, import-values: [shared]}
  - {name: child, version: 1.0.0, alias: second, condition: second.enabled}
  - {name: child, version: 1.0.0, alias: third, tags: [extras]}
  - {name: library, version: 1.0.0}
