# Rules for well-known custom kinds, in the CEL of spec.health. The first rule that matches an object decides.
# A group may begin with "*". A rule with no kinds is for all of them, and one with no healthy makes its objects Ready.
# Each has cases in testdata/known.yaml.

- name: Gateway
  groups: [gateway.networking.k8s.io]
  kinds: [Gateway]
  healthy: >-
    ['Accepted', 'Programmed'].all(t, object.status.conditions.exists(c, c.type == t && c.status == 'True')) &&
    (!has(object.status.listeners) || object.status.listeners.all(l,
      l.conditions.all(c, !(c.type in ['Accepted', 'Programmed', 'ResolvedRefs']) || c.status == 'True')))
  failed: &rejected object.status.conditions.exists(c, c.type == 'Accepted' && c.status == 'False' && c.reason != 'Pending')
- name: GatewayClass
  groups: [gateway.networking.k8s.io]
  kinds: [GatewayClass]
  healthy: object.status.conditions.exists(c, c.type == 'Accepted' && c.status == 'True')
  failed: *rejected
- name: route with no parent
  groups: [gateway.networking.k8s.io]
  kinds: &routes [GRPCRoute, HTTPRoute, TCPRoute, TLSRoute, UDPRoute]
  when: '!has(object.spec.parentRefs) || size(object.spec.parentRefs) == 0'
- name: route
  groups: [gateway.networking.k8s.io]
  kinds: *routes
  healthy: >-
    object.spec.parentRefs.all(r, object.status.parents.exists(p, p.parentRef.name == r.name &&
      p.parentRef.?sectionName.orValue('') == r.?sectionName.orValue('') &&
      p.parentRef.?namespace.orValue(object.metadata.namespace) == r.?namespace.orValue(object.metadata.namespace) &&
      p.conditions.exists(c, c.type == 'Accepted' && c.status == 'True' &&
        c.?observedGeneration.orValue(object.metadata.generation) == object.metadata.generation) &&
      !p.conditions.exists(c, c.type == 'ResolvedRefs' && c.status == 'False')))

- name: cert-manager
  groups: [cert-manager.io]
  kinds: [Certificate, CertificateRequest, ClusterIssuer, Issuer]
  healthy: &ready object.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
  failed: >-
    !object.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True') &&
    object.status.conditions.exists(c, c.type in ['Issuing', 'Ready'] && c.status == 'False' && c.reason in ['Failed', 'Denied'] &&
      c.?observedGeneration.orValue(object.metadata.generation) == object.metadata.generation)

- name: Argo Rollout
  groups: [argoproj.io]
  kinds: [Rollout]
  # With workloadRef, the annotation has the generation of the object that holds the pod template.
  healthy: >-
    object.status.phase == 'Healthy' && (!has(object.status.workloadObservedGeneration) ||
    object.metadata.?annotations[?'rollout.argoproj.io/workload-generation'].orValue(object.status.workloadObservedGeneration) ==
    object.status.workloadObservedGeneration)
  failed: object.status.phase == 'Degraded'
- name: Argo analysis
  groups: [argoproj.io]
  kinds: [AnalysisRun, Experiment]
  healthy: object.status.phase == 'Successful'
  failed: object.status.phase in ['Failed', 'Error']

- name: suspended Flux object
  groups: ['*.toolkit.fluxcd.io']
  when: object.spec.suspend
- name: Flux OCI repository of charts
  groups: [source.toolkit.fluxcd.io]
  kinds: [HelmRepository]
  when: object.spec.type == 'oci'
- name: Flux
  groups: [source.toolkit.fluxcd.io, kustomize.toolkit.fluxcd.io, helm.toolkit.fluxcd.io, image.toolkit.fluxcd.io]
  healthy: *ready
  failed: object.status.conditions.exists(c, c.type == 'Stalled' && c.status == 'True')

- name: Crossplane package
  groups: [pkg.crossplane.io]
  kinds: [Configuration, Function, Provider]
  healthy: "['Installed', 'Healthy'].all(t, object.status.conditions.exists(c, c.type == t && c.status == 'True'))"
- name: Crossplane definition
  groups: [apiextensions.crossplane.io]
  kinds: [CompositeResourceDefinition]
  healthy: object.status.conditions.exists(c, c.type == 'Established' && c.status == 'True')
- name: Crossplane configuration
  groups: ['*.crossplane.io', '*.upbound.io']
  kinds: [ClusterProviderConfig, Composition, ProviderConfig, StoreConfig]

- name: Prometheus configuration
  groups: [monitoring.coreos.com]
  kinds: [AlertmanagerConfig, PodMonitor, Probe, PrometheusRule, ScrapeConfig, ServiceMonitor]
- name: paused Prometheus workload
  groups: [monitoring.coreos.com]
  when: object.spec.paused
- name: Prometheus workload
  groups: [monitoring.coreos.com]
  kinds: [Alertmanager, Prometheus, PrometheusAgent, ThanosRuler]
  healthy: "['Reconciled', 'Available'].all(t, object.status.conditions.exists(c, c.type == t && c.status == 'True'))"

# Istio's schemas have conditions, but it writes none unless it is set up to.
- name: Istio
  groups: [networking.istio.io, security.istio.io, telemetry.istio.io, extensions.istio.io]

# Managed and composite resources can be of any group.
- name: Crossplane resource
  groups: ['*']
  when: has(object.spec.forProvider) || has(object.spec.compositionRef) || has(object.spec.crossplane)
  healthy: "['Synced', 'Ready'].all(t, object.status.conditions.exists(c, c.type == t && c.status == 'True'))"
