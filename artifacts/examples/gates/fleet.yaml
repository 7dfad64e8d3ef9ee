# What the fleet's administrator and the members' owners add, with kubectl apply --server-side.
apiVersion: federation.flotilla.dev/v1alpha1
kind: Integration
metadata:
  name: prometheus
spec:
  type: Prometheus
  url: http://prometheus.monitoring.svc:9090
  namespaceSelector: {}
---
apiVersion: federation.flotilla.dev/v1alpha1
kind: Integration
metadata:
  name: chat
spec:
  type: Slack
  # The address of an incoming webhook is a password, so it is the key url of this Secret in flotilla-system.
  secretRef: {name: chat}
  namespaceSelector: {}
  notify:
    events: [RolledBack, AwaitingApproval, Emergency, MemberDown]
---
apiVersion: federation.flotilla.dev/v1alpha1
kind: MemberCluster
metadata:
  name: eu-1
spec:
  changes:
    windows:
      - {schedule: "0 2 * * 1-4", duration: 4h, timeZone: Europe/Berlin}
    # The Bundles of this namespace need no window, and shares of replicas may change at any time.
    except:
      namespaces: [dev]
    allow: [Scaling]
---
apiVersion: federation.flotilla.dev/v1alpha1
kind: MemberCluster
metadata:
  name: us-1
spec:
  changes:
    windows:
      - {schedule: "0 2 * * 1-4", duration: 4h, timeZone: America/New_York}
