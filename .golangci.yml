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
            - "${base-path}/pkg/assignment/**"
            - "${base-path}/pkg/chart/*.go"
            - "${base-path}/pkg/chart/engine/**"
            - "${base-path}/pkg/check/**"
            - "${base-path}/pkg/gate/**"
            - "${base-path}/pkg/drift/**"
            - "${base-path}/pkg/expression/**"
            - "${base-path}/pkg/handover/**"
            - "${base-path}/pkg/health/**"
            - "${base-path}/pkg/manifest/**"
            - "${base-path}/pkg/message/**"
            - "${base-path}/pkg/notice/**"
            - "${base-path}/pkg/placement/**"
            - "${base-path}/pkg/plan/**"
            - "${base-path}/pkg/record/**"
            - "${base-path}/pkg/render/**"
            - "${base-path}/pkg/rollout/**"
            - "${base-path}/pkg/source/**"
            - "${base-path}/pkg/tenancy/**"
            - "${base-path}/pkg/token/**"
            - "${base-path}/pkg/validation/**"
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
            - {pkg: github.com/flotilla-dev/flotilla/pkg/admission, desc: *pure}
            - {pkg: github.com/flotilla-dev/flotilla/pkg/apiserver, desc: *pure}
            - {pkg: github.com/flotilla-dev/flotilla/pkg/cmd, desc: *pure}
            - {pkg: github.com/flotilla-dev/flotilla/pkg/controller, desc: *pure}
            - {pkg: github.com/flotilla-dev/flotilla/pkg/delivery, desc: *pure}
            - {pkg: github.com/flotilla-dev/flotilla/pkg/dispatch, desc: *pure}
            - {pkg: github.com/flotilla-dev/flotilla/pkg/host, desc: *pure}
            - {pkg: github.com/flotilla-dev/flotilla/pkg/hub, desc: *pure}
            - {pkg: github.com/flotilla-dev/flotilla/pkg/member, desc: *pure}
            - {pkg: github.com/flotilla-dev/flotilla/pkg/preview, desc: *pure}
            - {pkg: github.com/flotilla-dev/flotilla/pkg/registry, desc: *pure}
        controllers:
          files:
            - "${base-path}/pkg/controller/**"
            - "${base-path}/pkg/delivery/**"
            - "${base-path}/pkg/dispatch/**"
            - "${base-path}/pkg/host/**"
            - "${base-path}/pkg/hub/**"
            - "${base-path}/pkg/inspect/**"
            - "${base-path}/pkg/member/**"
            - "${base-path}/pkg/preview/**"
          deny:
            - {pkg: github.com/flotilla-dev/flotilla/pkg/registry, desc: &loopback controllers use the loopback client}
            - {pkg: github.com/flotilla-dev/flotilla/pkg/apiserver, desc: *loopback}
            - {pkg: github.com/flotilla-dev/flotilla/pkg/cmd, desc: *loopback}
        only-the-server-starts-controllers:
          files: ["!${base-path}/pkg/controller/**", "!${base-path}/pkg/cmd/server/**"]
          deny:
            - {pkg: github.com/flotilla-dev/flotilla/pkg/controller, desc: nothing below the controller calls it}
        below-the-plan:
          files:
            - "${base-path}/pkg/assignment/**"
            - "${base-path}/pkg/delivery/**"
            - "${base-path}/pkg/dispatch/**"
            - "${base-path}/pkg/handover/**"
            - "${base-path}/pkg/member/**"
            - "${base-path}/pkg/release/**"
            - "${base-path}/pkg/rendering/**"
          deny:
            - {pkg: github.com/flotilla-dev/flotilla/pkg/plan, desc: &down a worker learns only from assignments and tells only in reports}
            - {pkg: github.com/flotilla-dev/flotilla/pkg/hub, desc: *down}
            - {pkg: github.com/flotilla-dev/flotilla/staging-apis/client, desc: *down}
        below-the-worker:
          files: ["${base-path}/pkg/delivery/**", "${base-path}/pkg/member/**"]
          deny:
            - {pkg: github.com/flotilla-dev/flotilla/pkg/dispatch, desc: the worker calls delivery and not the other way round}
        cli-only:
          files: ["!${base-path}/pkg/cmd/cli/**", "!${base-path}/cmd/flotilla/**", "!${base-path}/hack/clidocs/**"]
          deny:
            - {pkg: k8s.io/cli-runtime, desc: &cli only the CLI needs it}
            - {pkg: sigs.k8s.io/kustomize, desc: *cli}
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
