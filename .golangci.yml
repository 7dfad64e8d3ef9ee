version: "2"

run:
  timeout: 30m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - wastedassign
  settings:
    errorlint:
      asserts: false
    misspell:
      ignore-rules: [creater] # The name of an interface in k8s.io/apiserver.
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T"}]
        - name: error-naming
        - name: error-return
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: receiver-naming
        - name: unreachable-code
    depguard:
      rules:
        published-api:
          files: ["${base-path}/staging-apis/**"]
          deny:
            - pkg: github.com/flotilla-dev/flotilla/pkg
              desc: other programs import staging-apis, and must not get the server with it
        product:
          files: ["!${base-path}/hack/**", "!$test"]
          deny:
            - pkg: github.com/flotilla-dev/flotilla/hack
              desc: hack is for development only
        pure:
          files:
            - "${base-path}/pkg/apiserver/masking/**"
            - "${base-path}/pkg/apiserver/validation/**"
            - "${base-path}/pkg/assignment/**"
            - "${base-path}/pkg/builder/build/**"
            - "${base-path}/pkg/builder/chart/**"
            - "${base-path}/pkg/builder/files/**"
            - "${base-path}/pkg/builder/helm/**"
            - "${base-path}/pkg/builder/kustomize/**"
            - "${base-path}/pkg/builder/tree/**"
            - "${base-path}/pkg/controller/notifier/notice/**"
            - "${base-path}/pkg/manifest/**"
            - "${base-path}/pkg/member/source/**"
            - "${base-path}/pkg/member/token/**"
            - "${base-path}/pkg/plan/**"
            - "${base-path}/pkg/telemetry/message/**"
            - "${base-path}/pkg/template/**"
            - "${base-path}/pkg/worker/draws/**"
            - "${base-path}/pkg/worker/handover/**"
            - "${base-path}/pkg/worker/record/**"
            - "${base-path}/pkg/worker/tenancy/**"
            - "${base-path}/pkg/worker/verdict/**"
          list-mode: lax
          allow:
            # Types and their patch schemas, with no client.
            - k8s.io/client-go/kubernetes/scheme
            - k8s.io/client-go/tools/clientcmd/api/v1
          deny:
            - {pkg: k8s.io/client-go/discovery, desc: &pure a pure package decides from its arguments alone}
            - {pkg: k8s.io/client-go/dynamic, desc: *pure}
            - {pkg: k8s.io/client-go/informers, desc: *pure}
            - {pkg: k8s.io/client-go/kubernetes, desc: *pure}
            - {pkg: k8s.io/client-go/metadata, desc: *pure}
            - {pkg: k8s.io/client-go/rest, desc: *pure}
            - {pkg: k8s.io/client-go/tools, desc: *pure}
            - {pkg: github.com/flotilla-dev/flotilla/staging-apis/client, desc: *pure}
            - {pkg: github.com/flotilla-dev/flotilla/pkg/apiserver$, desc: *pure}
            - {pkg: github.com/flotilla-dev/flotilla/pkg/controller$, desc: *pure}
            - {pkg: github.com/flotilla-dev/flotilla/pkg/hub, desc: *pure}
            - {pkg: github.com/flotilla-dev/flotilla/pkg/member$, desc: *pure}
            - {pkg: github.com/flotilla-dev/flotilla/pkg/worker$, desc: *pure}
            - {pkg: github.com/flotilla-dev/flotilla/pkg/worker/apply, desc: *pure}
            - {pkg: github.com/flotilla-dev/flotilla/pkg/worker/prepare, desc: *pure}
        # Each group of pkg may import its own packages, and those listed for it.
        apiserver:
          files: ["${base-path}/pkg/apiserver/**", "!$test"]
          list-mode: lax
          deny: &groups [{pkg: github.com/flotilla-dev/flotilla/pkg, desc: the doc.go of the group says what it may import}]
          allow:
            - github.com/flotilla-dev/flotilla/pkg/apiserver
            - github.com/flotilla-dev/flotilla/pkg/artifact
            - github.com/flotilla-dev/flotilla/pkg/assignment
            - github.com/flotilla-dev/flotilla/pkg/builder
            - github.com/flotilla-dev/flotilla/pkg/fairness
            - github.com/flotilla-dev/flotilla/pkg/hub
            - github.com/flotilla-dev/flotilla/pkg/integration
            - github.com/flotilla-dev/flotilla/pkg/manifest
            - github.com/flotilla-dev/flotilla/pkg/member
            - github.com/flotilla-dev/flotilla/pkg/plan
            - github.com/flotilla-dev/flotilla/pkg/storage
            - github.com/flotilla-dev/flotilla/pkg/telemetry
            - github.com/flotilla-dev/flotilla/pkg/template
            - github.com/flotilla-dev/flotilla/pkg/worker/apply
            - github.com/flotilla-dev/flotilla/pkg/worker/handover
            - github.com/flotilla-dev/flotilla/pkg/worker/prepare
            - github.com/flotilla-dev/flotilla/pkg/worker/record
        artifact:
          files: ["${base-path}/pkg/artifact/**", "!$test"]
          list-mode: lax
          deny: *groups
          allow:
            - github.com/flotilla-dev/flotilla/pkg/artifact
            - github.com/flotilla-dev/flotilla/pkg/builder/build
            - github.com/flotilla-dev/flotilla/pkg/builder/chart
            - github.com/flotilla-dev/flotilla/pkg/builder/files
            - github.com/flotilla-dev/flotilla/pkg/builder/tree
            - github.com/flotilla-dev/flotilla/pkg/fairness
            - github.com/flotilla-dev/flotilla/pkg/integration
            - github.com/flotilla-dev/flotilla/pkg/manifest
            - github.com/flotilla-dev/flotilla/pkg/telemetry
        assignment:
          files: ["${base-path}/pkg/assignment/**", "!$test"]
          list-mode: lax
          deny: *groups
          allow:
            - github.com/flotilla-dev/flotilla/pkg/assignment
            - github.com/flotilla-dev/flotilla/pkg/manifest
            - github.com/flotilla-dev/flotilla/pkg/plan/placement
            - github.com/flotilla-dev/flotilla/pkg/template
        builder:
          files: ["${base-path}/pkg/builder/**", "!$test"]
          list-mode: lax
          deny: *groups
          allow:
            - github.com/flotilla-dev/flotilla/pkg/builder
            - github.com/flotilla-dev/flotilla/pkg/fairness
            - github.com/flotilla-dev/flotilla/pkg/manifest
            - github.com/flotilla-dev/flotilla/pkg/telemetry
        controller:
          files: ["${base-path}/pkg/controller/**", "!$test"]
          list-mode: lax
          deny: *groups
          allow:
            - github.com/flotilla-dev/flotilla/pkg/artifact
            - github.com/flotilla-dev/flotilla/pkg/assignment
            - github.com/flotilla-dev/flotilla/pkg/builder
            - github.com/flotilla-dev/flotilla/pkg/controller
            - github.com/flotilla-dev/flotilla/pkg/fairness
            - github.com/flotilla-dev/flotilla/pkg/hub
            - github.com/flotilla-dev/flotilla/pkg/integration
            - github.com/flotilla-dev/flotilla/pkg/manifest
            - github.com/flotilla-dev/flotilla/pkg/member
            - github.com/flotilla-dev/flotilla/pkg/plan
            - github.com/flotilla-dev/flotilla/pkg/storage
            - github.com/flotilla-dev/flotilla/pkg/telemetry
            - github.com/flotilla-dev/flotilla/pkg/template
            - github.com/flotilla-dev/flotilla/pkg/worker
        fairness:
          files: ["${base-path}/pkg/fairness/**", "!$test"]
          list-mode: lax
          deny: *groups
          allow:
            - github.com/flotilla-dev/flotilla/pkg/fairness
        hub:
          files: ["${base-path}/pkg/hub/**", "!$test"]
          list-mode: lax
          deny: *groups
          allow:
            - github.com/flotilla-dev/flotilla/pkg/assignment
            - github.com/flotilla-dev/flotilla/pkg/builder
            - github.com/flotilla-dev/flotilla/pkg/fairness
            - github.com/flotilla-dev/flotilla/pkg/hub
            - github.com/flotilla-dev/flotilla/pkg/manifest
            - github.com/flotilla-dev/flotilla/pkg/member
            - github.com/flotilla-dev/flotilla/pkg/plan
            - github.com/flotilla-dev/flotilla/pkg/telemetry
            - github.com/flotilla-dev/flotilla/pkg/template
        integration:
          files: ["${base-path}/pkg/integration/**", "!$test"]
          list-mode: lax
          deny: *groups
          allow:
            - github.com/flotilla-dev/flotilla/pkg/integration
            - github.com/flotilla-dev/flotilla/pkg/telemetry
        manifest:
          files: ["${base-path}/pkg/manifest/**", "!$test"]
          list-mode: lax
          deny: *groups
          allow:
            - github.com/flotilla-dev/flotilla/pkg/fairness/budget
            - github.com/flotilla-dev/flotilla/pkg/manifest
            - github.com/flotilla-dev/flotilla/pkg/telemetry/message
        member:
          files: ["${base-path}/pkg/member/**", "!$test"]
          list-mode: lax
          deny: *groups
          allow:
            - github.com/flotilla-dev/flotilla/pkg/assignment
            - github.com/flotilla-dev/flotilla/pkg/builder/chart
            - github.com/flotilla-dev/flotilla/pkg/fairness
            - github.com/flotilla-dev/flotilla/pkg/manifest
            - github.com/flotilla-dev/flotilla/pkg/member
            - github.com/flotilla-dev/flotilla/pkg/plan/placement
            - github.com/flotilla-dev/flotilla/pkg/telemetry
        plan:
          files: ["${base-path}/pkg/plan/**", "!$test"]
          list-mode: lax
          deny: *groups
          allow:
            - github.com/flotilla-dev/flotilla/pkg/assignment
            - github.com/flotilla-dev/flotilla/pkg/fairness/budget
            - github.com/flotilla-dev/flotilla/pkg/manifest
            - github.com/flotilla-dev/flotilla/pkg/plan
            - github.com/flotilla-dev/flotilla/pkg/telemetry/message
            - github.com/flotilla-dev/flotilla/pkg/template
        storage:
          files: ["${base-path}/pkg/storage/**", "!$test"]
          list-mode: lax
          deny: *groups
          allow:
            - github.com/flotilla-dev/flotilla/pkg/builder/chart
            - github.com/flotilla-dev/flotilla/pkg/manifest
            - github.com/flotilla-dev/flotilla/pkg/storage
            - github.com/flotilla-dev/flotilla/pkg/telemetry
        telemetry:
          files: ["${base-path}/pkg/telemetry/**", "!$test"]
          list-mode: lax
          deny: *groups
          allow:
            - github.com/flotilla-dev/flotilla/pkg/telemetry
        template:
          files: ["${base-path}/pkg/template/**", "!$test"]
          list-mode: lax
          deny: *groups
          allow:
            - github.com/flotilla-dev/flotilla/pkg/builder/chart
            - github.com/flotilla-dev/flotilla/pkg/fairness/budget
            - github.com/flotilla-dev/flotilla/pkg/manifest
            - github.com/flotilla-dev/flotilla/pkg/plan/placement
            - github.com/flotilla-dev/flotilla/pkg/telemetry/message
            - github.com/flotilla-dev/flotilla/pkg/template
        worker:
          files: ["${base-path}/pkg/worker/**", "!$test"]
          list-mode: lax
          deny: *groups
          allow:
            - github.com/flotilla-dev/flotilla/pkg/assignment
            - github.com/flotilla-dev/flotilla/pkg/builder
            - github.com/flotilla-dev/flotilla/pkg/fairness
            - github.com/flotilla-dev/flotilla/pkg/manifest
            - github.com/flotilla-dev/flotilla/pkg/member
            - github.com/flotilla-dev/flotilla/pkg/plan/placement
            - github.com/flotilla-dev/flotilla/pkg/telemetry
            - github.com/flotilla-dev/flotilla/pkg/template
            - github.com/flotilla-dev/flotilla/pkg/worker
        below-the-worker:
          files: ["${base-path}/pkg/worker/*/**"]
          deny:
            - {pkg: github.com/flotilla-dev/flotilla/pkg/worker$, desc: the worker calls its steps and not the other way round}
        no-hub-below-the-plan:
          files: ["${base-path}/pkg/worker/**", "${base-path}/pkg/builder/**"]
          deny:
            - {pkg: github.com/flotilla-dev/flotilla/staging-apis/client, desc: a worker learns only from assignments and tells only in reports}
        cli-only:
          files: ["!${base-path}/pkg/cmd/cli/**", "!${base-path}/cmd/flotilla/**", "!${base-path}/hack/tools/clidocs/**"]
          deny:
            - {pkg: k8s.io/cli-runtime, desc: only the CLI needs it}
        kustomize-in-one-place:
          files: ["!${base-path}/pkg/builder/kustomize/**", "!${base-path}/pkg/cmd/cli/**"]
          deny:
            - {pkg: sigs.k8s.io/kustomize, desc: it runs git and fetches URLs unless builder/kustomize guards it}
  exclusions:
    generated: strict
    presets: [std-error-handling]

formatters:
  enable: [gofmt, gci]
  settings:
    gci:
      sections: [standard, default, localmodule]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
