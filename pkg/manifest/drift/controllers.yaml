# The fields that well-known controllers exist to change. Flotilla sets them as it creates an object, and leaves them
# alone once that controller has written them.

# The replicas of a workload are left to any object of these kinds whose spec.scaleTargetRef names it.
autoscalers:
  - {group: autoscaling, kind: HorizontalPodAutoscaler}
  - {group: keda.sh, kind: ScaledObject}

# A controller is known by the name of its field manager. In a path, "*" stands for every item of a list.
controllers:
  - name: argo-rollouts
    managers: [rollouts-controller, argo-rollouts, gatewayAPI]
    fields:
      Service: [/spec/selector/rollouts-pod-template-hash]
      # It scales down the Deployment that workloadRef names.
      Deployment.apps: [/spec/replicas]
      VirtualService.networking.istio.io: [/spec/http/*/route/*/weight, /spec/tcp/*/route/*/weight, /spec/tls/*/route/*/weight]
      DestinationRule.networking.istio.io: [/spec/subsets/*/labels/rollouts-pod-template-hash]
      HTTPRoute.gateway.networking.k8s.io: &backends [/spec/rules/*/backendRefs/*/weight]
      GRPCRoute.gateway.networking.k8s.io: *backends
      TCPRoute.gateway.networking.k8s.io: *backends
      TLSRoute.gateway.networking.k8s.io: *backends
      TraefikService.traefik.io: [/spec/weighted/services/*/weight]

  - name: flagger
    managers: [flagger]
    fields:
      # It stops the workload that it has copied, and points that workload's Service at the copy.
      Deployment.apps: [/spec/replicas]
      DaemonSet.apps: [/spec/template/spec/nodeSelector/flagger.app~1scale-to-zero]
      Service: [/spec/selector, /spec/ports]

  - name: istio
    managers: [pilot-discovery]
    fields:
      # The webhook fails open until istiod is ready to answer it.
      ValidatingWebhookConfiguration.admissionregistration.k8s.io: [/webhooks/*/failurePolicy, /webhooks/*/clientConfig/caBundle]
      MutatingWebhookConfiguration.admissionregistration.k8s.io: [/webhooks/*/clientConfig/caBundle]
