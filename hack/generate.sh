#!/usr/bin/env bash
# Writes all generated code: deepcopy, defaults, protobuf, OpenAPI and the clients.
set -euo pipefail
cd "$(dirname "$0")/.."

module=github.com/flotilla-dev/flotilla
types=staging-apis/federation/v1alpha1
client=staging-apis/client
openapi=pkg/apiserver/openapi
apimachinery=(
  k8s.io/apimachinery/pkg/api/resource
  k8s.io/apimachinery/pkg/apis/meta/v1
  k8s.io/apimachinery/pkg/runtime
  k8s.io/apimachinery/pkg/util/intstr
)

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
generators=${FLOTILLA_TOOLS:-$PWD/.tools}/generators
CGO_ENABLED=0 go build -o "$generators/" tool
PATH=$generators:$(dirname "$(hack/tools.sh protoc)"):$PATH
header=(--go-header-file /dev/null)

# Stale output can keep the package from loading, and would hide a file that is no longer made.
rm -rf "$types"/zz_generated.* "$types"/generated.* "$client"/*/ "$openapi"/zz_generated.*

deepcopy-gen "${header[@]}" --output-file zz_generated.deepcopy.go "./$types"
defaulter-gen "${header[@]}" --output-file zz_generated.defaults.go "./$types"

# go-to-protobuf finds .proto files by import path under its output folder. It numbers new
# fields and writes the numbers into the struct tags, where they stay for good. A leading "-"
# keeps it from regenerating a package.
for path in "$module" k8s.io/apimachinery github.com/gogo/protobuf; do
  mkdir -p "$scratch/$(dirname "$path")"
  go mod download "$path" 2>/dev/null
  ln -s "$(go list -m -f '{{.Dir}}' "$path")" "$scratch/$path"
done
go-to-protobuf "${header[@]}" --output-dir "$scratch" --packages "$module/$types" \
  --proto-import "$scratch/github.com/gogo/protobuf/protobuf" \
  --apimachinery-packages "$(printf -- '-%s,' "${apimachinery[@]}")-k8s.io/apimachinery/pkg/runtime/schema"

described=("${apimachinery[@]}" k8s.io/apimachinery/pkg/version)
openapi-gen "${header[@]}" --output-dir "$openapi" --output-pkg "$module/$openapi" \
  --output-file zz_generated.openapi.go --output-model-name-file zz_generated.model_name.go \
  --report-filename "$scratch/violations" "${described[@]/#/--readonly-pkg=}" \
  "${described[@]}" "./$types"
if grep "$module" "$scratch/violations"; then
  echo "the types break the Kubernetes API rules above" >&2
  exit 1
fi

applyconfiguration-gen "${header[@]}" --output-dir "$client/applyconfiguration" \
  --output-pkg "$module/$client/applyconfiguration" "./$types"
client-gen "${header[@]}" --output-dir "$client" --output-pkg "$module/$client" \
  --clientset-name clientset --input-base "$module/staging-apis" --input federation/v1alpha1 \
  --apply-configuration-package "$module/$client/applyconfiguration" --prefers-protobuf
lister-gen "${header[@]}" --output-dir "$client/listers" --output-pkg "$module/$client/listers" "./$types"
informer-gen "${header[@]}" --output-dir "$client/informers" --output-pkg "$module/$client/informers" \
  --single-directory --versioned-clientset-package "$module/$client/clientset" \
  --listers-package "$module/$client/listers" "./$types"

go run ./hack/tools/apidocs
go run ./hack/tools/clidocs
go run ./hack/tools/kustomizeschema
