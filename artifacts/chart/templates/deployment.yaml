{{- $embedded := empty .Values.etcd.servers }}
{{- /* "helm upgrade --reuse-values" leaves out the values that an earlier chart did not have, so none of those is taken for granted. */}}
{{- $peerPort := .Values.peerPort | default 8444 -}}
{{- $port := int .Values.port | default (ternary 8443 10250 .Values.hostNetwork) -}}
{{- if and .Values.hostNetwork (eq $port 10250) }}
{{- fail "port: with hostNetwork, 10250 is the kubelet's" }}
{{- end }}
{{- if and $embedded (gt (int .Values.replicas) 1) }}
{{- fail "replicas: more than one needs etcd.servers, because each embedded etcd would hold different data" }}
{{- end }}
{{- if and $embedded .Values.etcd.tlsSecret }}
{{- fail "etcd.tlsSecret: needs etcd.servers" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: flotilla
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if $embedded }}
    # One process at a time can hold the data folder.
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate:
      {{- if .Values.hostNetwork }}
      # A new pod may need the node and port of an old one.
      maxSurge: 0
      maxUnavailable: 1
      {{- else }}
      maxSurge: 1
      maxUnavailable: 0
      {{- end }}
    {{- end }}
  selector:
    matchLabels:
      {{- include "flotilla.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "flotilla.labels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: flotilla
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- if not $embedded }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "flotilla.labels" . | nindent 14 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: apiserver
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --namespace={{ .Release.Namespace }}
            - --secure-port={{ $port }}
            {{- if .Values.tls.secret }}
            - --tls-cert-file=/etc/flotilla/tls/tls.crt
            - --tls-private-key-file=/etc/flotilla/tls/tls.key
            {{- else }}
            - --apiservice=v1alpha1.federation.flotilla.dev
            {{- end }}
            {{- if $embedded }}
            - --data-dir=/var/lib/flotilla
            {{- with .Values.storage.etcdSize }}
            - --etcd-size={{ . }}
            {{- end }}
            {{- else }}
            - {{ printf "--etcd-servers=%s" (join "," .Values.etcd.servers) | quote }}
            # Serve on while the Service stops sending requests here.
            - --shutdown-delay-duration=5s
            - --peer-ip=$(POD_IP)
            - --peer-port={{ $peerPort }}
            {{- end }}
            {{- if .Values.etcd.tlsSecret }}
            - --etcd-cafile=/etc/flotilla/etcd/ca.crt
            - --etcd-certfile=/etc/flotilla/etcd/tls.crt
            - --etcd-keyfile=/etc/flotilla/etcd/tls.key
            {{- end }}
            {{- if .Values.encryptionSecret }}
            - --encryption-provider-config=/etc/flotilla/encryption/config.yaml
            {{- end }}
            {{- with .Values.hubName }}
            - {{ printf "--hub-name=%s" . | quote }}
            {{- end }}
            {{- with .Values.memberInflight }}
            - --member-inflight={{ int . }}
            {{- end }}
            {{- with (.Values.namespaceLimits).storedSize }}
            - --namespace-stored-size={{ . }}
            {{- end }}
            {{- with (.Values.namespaceLimits).decodedSize }}
            - --namespace-decoded-size={{ . }}
            {{- end }}
            {{- with (.Values.namespaceLimits).deliveredObjects }}
            - --namespace-delivered-objects={{ int64 . }}
            {{- end }}
            {{- range .Values.allowExec }}
            - {{ printf "--allow-exec=%s" . | quote }}
            {{- end }}
            {{- range .Values.memberSources }}
            - {{ printf "--member-source=%s:%s" .kind .namespace | quote }}
            {{- end }}
            {{- if .Values.clusterProfileProviderSecret }}
            - --clusterprofile-provider-file=/etc/flotilla/providers/providers.json
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: https
              containerPort: {{ $port }}
            {{- if not $embedded }}
            - name: peers
              containerPort: {{ $peerPort }}
            {{- end }}
          startupProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            # A restart does not bring an external etcd back.
            httpGet: {path: {{ ternary "/livez" "/livez?exclude=etcd" $embedded | quote }}, port: https, scheme: HTTPS}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $embedded }}
            - {name: data, mountPath: /var/lib/flotilla}
            {{- end }}
            {{- $secrets := dict "tls" .Values.tls.secret "etcd" .Values.etcd.tlsSecret "encryption" .Values.encryptionSecret "providers" .Values.clusterProfileProviderSecret }}
            {{- range $volume, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $volume }}, mountPath: /etc/flotilla/{{ $volume }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {}
        {{- if $embedded }}
        - name: data
          persistentVolumeClaim: {claimName: flotilla}
        {{- end }}
        {{- range $volume, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $volume }}
          secret: {secretName: {{ quote $secret }}}
        {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
