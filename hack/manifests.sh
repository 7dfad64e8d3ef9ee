#!/usr/bin/env bash
# Prints the plain manifests, artifacts/install.yaml, from the chart.
set -euo pipefail
cd "$(dirname "$0")/.."

helm=$(hack/tools.sh helm)
echo '# Rendered from artifacts/chart by "make generate". DO NOT EDIT.'
"$helm" template flotilla artifacts/chart --namespace flotilla-system --set createNamespace=true
