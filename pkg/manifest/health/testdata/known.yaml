# Each case names the rule that must decide it. Objects are in generation 2 and in namespace shop.
# "Programmed=False/Why" stands for a condition with that status and reason, and "@1" for its observedGeneration.
- {rule: Gateway, kind: Gateway.gateway.networking.k8s.io, conditions: [Accepted=True@2, Programmed=True@2], state: Ready}
- {rule: Gateway, kind: Gateway.gateway.networking.k8s.io, conditions: [Accepted=True@1, Programmed=True@1], state: Progressing, message: generation 2}
- {rule: Gateway, kind: Gateway.gateway.networking.k8s.io, conditions: [Accepted=True, Programmed=False/AddressNotAssigned], state: Progressing, message: "Programmed is False: AddressNotAssigned"}
- {rule: Gateway, kind: Gateway.gateway.networking.k8s.io, conditions: [Accepted=Unknown/Pending, Programmed=Unknown/Pending], state: Progressing, message: Pending}
- {rule: Gateway, kind: Gateway.gateway.networking.k8s.io, conditions: [Accepted=False/InvalidParameters], state: Failed, message: InvalidParameters}
- rule: Gateway
  kind: Gateway.gateway.networking.k8s.io
  conditions: [Accepted=True, Programmed=True]
  status: {listeners: [{conditions: [{type: Conflicted, status: "False"}, {type: ResolvedRefs, status: "False", reason: InvalidCertificateRef}]}]}
  state: Progressing
  message: InvalidCertificateRef
- {rule: GatewayClass, kind: GatewayClass.gateway.networking.k8s.io, conditions: [Accepted=True], state: Ready}
- {rule: GatewayClass, kind: GatewayClass.gateway.networking.k8s.io, conditions: [Accepted=False/Pending], state: Progressing, message: Pending}
- {rule: route with no parent, kind: HTTPRoute.gateway.networking.k8s.io, spec: {}, state: Ready}
- {rule: route, kind: HTTPRoute.gateway.networking.k8s.io, spec: &edge {parentRefs: [{name: edge}]}, state: Progressing, message: has not reported}
- rule: route
  kind: GRPCRoute.gateway.networking.k8s.io
  spec: *edge
  status: &accepted {parents: [{parentRef: {name: edge, namespace: shop}, conditions: [{type: Accepted, status: "True", observedGeneration: 2}]}]}
  state: Ready
- {rule: route, kind: HTTPRoute.gateway.networking.k8s.io, spec: {parentRefs: [{name: edge}, {name: inner}]}, status: *accepted, state: Progressing, message: has not reported}
- rule: route
  kind: HTTPRoute.gateway.networking.k8s.io
  spec: *edge
  status: {parents: [{parentRef: {name: edge}, conditions: [{type: Accepted, status: "True", observedGeneration: 1}]}]}
  state: Progressing
  message: has not reported
- rule: route
  kind: HTTPRoute.gateway.networking.k8s.io
  spec: *edge
  status: {parents: [{parentRef: {name: edge}, conditions: [{type: Accepted, status: "True"}, {type: ResolvedRefs, status: "False", reason: BackendNotFound}]}]}
  state: Progressing
  message: BackendNotFound
- {rule: cert-manager, kind: Certificate.cert-manager.io, conditions: [Ready=True@2], state: Ready}
- {rule: cert-manager, kind: Certificate.cert-manager.io, conditions: [Ready=True@1, Issuing=True@2], state: Progressing, message: generation 2}
- {rule: cert-manager, kind: Certificate.cert-manager.io, conditions: [Issuing=False/Failed@2, Ready=False/DoesNotExist@2], state: Failed, message: Issuing}
- {rule: cert-manager, kind: Certificate.cert-manager.io, conditions: [Issuing=False/Failed@1, Ready=False/DoesNotExist@2], state: Progressing, message: is False}
- {rule: cert-manager, kind: ClusterIssuer.cert-manager.io, state: Progressing, message: has not reported}
- {rule: Argo Rollout, kind: Rollout.argoproj.io, status: {observedGeneration: "2", phase: Healthy}, state: Ready}
- {rule: Argo Rollout, kind: Rollout.argoproj.io, status: {observedGeneration: "1", phase: Healthy}, state: Progressing, message: generation 2}
- {rule: Argo Rollout, kind: Rollout.argoproj.io, status: {observedGeneration: "2", phase: Paused, message: CanaryPauseStep}, state: Progressing, message: CanaryPauseStep}
- {rule: Argo Rollout, kind: Rollout.argoproj.io, status: {observedGeneration: "2", phase: Degraded, message: aborted}, state: Failed, message: aborted}
- {rule: Argo analysis, kind: AnalysisRun.argoproj.io, status: {phase: Successful}, state: Ready}
- {rule: Argo analysis, kind: Experiment.argoproj.io, status: {phase: Error}, state: Failed, message: Error}
- {rule: suspended Flux object, kind: Kustomization.kustomize.toolkit.fluxcd.io, spec: {suspend: true}, status: {observedGeneration: -1}, state: Ready}
- {rule: Flux OCI repository of charts, kind: HelmRepository.source.toolkit.fluxcd.io, spec: {type: oci}, status: {observedGeneration: -1}, state: Ready}
- {rule: Flux, kind: HelmRepository.source.toolkit.fluxcd.io, spec: {}, status: {observedGeneration: -1}, state: Progressing, message: generation 2}
- {rule: Flux, kind: HelmRelease.helm.toolkit.fluxcd.io, spec: {suspend: false}, conditions: [Ready=True@2], state: Ready}
- {rule: Flux, kind: HelmRelease.helm.toolkit.fluxcd.io, conditions: [Stalled=True/RetriesExceeded, Ready=False], state: Failed, message: RetriesExceeded}
- {rule: Crossplane package, kind: Provider.pkg.crossplane.io, conditions: [Installed=True, Healthy=True], state: Ready}
- {rule: Crossplane package, kind: Function.pkg.crossplane.io, conditions: [Installed=True, Healthy=False/UnhealthyPackageRevision], state: Progressing, message: Unhealthy}
- {rule: Crossplane definition, kind: CompositeResourceDefinition.apiextensions.crossplane.io, conditions: [Established=True], state: Ready}
- {rule: Crossplane definition, kind: CompositeResourceDefinition.apiextensions.crossplane.io, state: Progressing, message: has not reported}
- {rule: Crossplane configuration, kind: ProviderConfig.aws.upbound.io, state: Ready}
- {rule: Crossplane resource, kind: Bucket.s3.aws.upbound.io, spec: {forProvider: {}}, conditions: [Synced=True, Ready=True], state: Ready}
- {rule: Crossplane resource, kind: Bucket.s3.aws.upbound.io, spec: {forProvider: {}}, conditions: [Synced=False/ReconcileError, Ready=True], state: Progressing, message: ReconcileError}
- {rule: Crossplane resource, kind: Database.example.com, spec: {compositionRef: {}}, conditions: [Synced=True], state: Progressing, message: has not reported}
- {rule: Prometheus configuration, kind: ServiceMonitor.monitoring.coreos.com, state: Ready}
- {rule: paused Prometheus workload, kind: Prometheus.monitoring.coreos.com, spec: {paused: true}, conditions: [Available=True@1], state: Ready}
- {rule: Prometheus workload, kind: Prometheus.monitoring.coreos.com, conditions: [Available=True@2, Reconciled=True@2], state: Ready}
- {rule: Prometheus workload, kind: Alertmanager.monitoring.coreos.com, conditions: [Available=Degraded/SomePodsNotReady, Reconciled=True], state: Progressing, message: SomePodsNotReady}
- {rule: Istio, kind: VirtualService.networking.istio.io, state: Ready}
