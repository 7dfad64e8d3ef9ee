#!/usr/bin/env bash
# Fails if generated code or go.mod is stale. It works on a copy, so the checkout is left as it is.
set -euo pipefail
cd "$(dirname "$0")/.."
export FLOTILLA_TOOLS=${FLOTILLA_TOOLS:-$PWD/.tools}

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
sources=(cmd pkg staging-apis hack artifacts docs go.mod go.sum)
cp -R "${sources[@]}" "$copy"
(cd "$copy" && hack/generate.sh && go mod tidy)

stale=0
for path in "${sources[@]}"; do
  diff -ru "$path" "$copy/$path" || stale=1
done
if ((stale)); then
  echo "generated files are stale: run 'make generate' and 'go mod tidy'" >&2
  exit 1
fi
