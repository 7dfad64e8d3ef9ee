# Example Prometheus rules. For the Prometheus Operator, put `groups` in the spec of a PrometheusRule.
groups:
  - name: flotilla
    rules:
      - alert: FlotillaUnavailable
        # This metric is the host kube-apiserver's.
        expr: max(aggregator_unavailable_apiservice{name="v1alpha1.federation.flotilla.dev"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The host cannot reach Flotilla.
          description: Nothing is delivered, and namespaces on the host cannot finish deleting.
      - alert: FlotillaMemberNotReady
        # A member in maintenance has a state of its own.
        expr: max by (member) (flotilla_member_state{state="not_ready"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The member {{ $labels.member }} is not ready."
          description: "flotilla status --member {{ $labels.member }} says why."
      - alert: FlotillaBundleStalled
        expr: max by (bundle_namespace, bundle) (flotilla_bundle_state{state="stalled"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ with $labels.bundle_namespace }}Bundle {{ . }}/{{ else }}ClusterBundle {{ end }}{{ $labels.bundle }} cannot go on without help."
          description: "flotilla status {{ $labels.bundle }} {{ with $labels.bundle_namespace }}-n {{ . }}{{ else }}--cluster-scoped{{ end }} says why."
      - alert: FlotillaSourceUnavailable
        # Such a Bundle stays Ready on what it has, so no other alert tells of it.
        expr: max(flotilla_sources_failing{reason="SourceUnavailable"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} sources cannot be read, so their new commits are not delivered."
          description: kubectl get integrations says which repository fails, and why.
      - alert: FlotillaNotificationsDropped
        expr: sum(increase(flotilla_notifications_total{result="dropped"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Some notifications have not arrived.
          description: kubectl get integrations says which receiver fails, and why.
      - alert: FlotillaNotificationsWaiting
        expr: max(flotilla_notifications_waiting) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} notifications wait for their receivers."
          description: kubectl get integrations says which receiver fails, and why.
      - alert: FlotillaDeliveryFailing
        expr: max by (state) (flotilla_deliveries{state=~"Failed|Conflict"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} deliveries are in the state {{ $labels.state }}."
      - alert: FlotillaDeliverySlow
        expr: histogram_quantile(0.9, sum by (le) (rate(flotilla_delivery_duration_seconds_bucket[10m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One delivery in ten takes more than ten seconds.
      - alert: FlotillaDriftKeepsReturning
        # One contested object is repaired only every five minutes.
        expr: sum(increase(flotilla_drift_total{action="corrected"}[15m])) >= 2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Something in a member keeps changing fields that a Bundle sets.
          description: The Bundle's Events name the other manager. Stop it, or add the field to drift.ignore.
      - alert: FlotillaMemberRequestsFailing
        expr: sum(rate(flotilla_member_requests_total{code!~"2..|404|409"}[10m])) / sum(rate(flotilla_member_requests_total[10m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than a tenth of the requests to members fail.
      - alert: FlotillaBacklog
        expr: max(min_over_time(flotilla_member_queue_depth[15m])) > 100
        labels: {severity: warning}
        annotations:
          summary: More than 100 deliveries have been queued for a quarter of an hour.
      - alert: FlotillaStoreFilling
        expr: flotilla_store_used_bytes / (flotilla_store_size_bytes > 0) > 0.7
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the embedded etcd is in use."
          description: At 80% nothing may grow. Delete Bundles, shorten their history, or raise --etcd-size and the size of its volume.
      - alert: FlotillaObjectDamaged
        expr: max(flotilla_damaged_objects) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} stored objects cannot be read."
          description: The server's log names them. Delete each, and apply or restore it again.
