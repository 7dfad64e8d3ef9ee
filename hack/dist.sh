#!/usr/bin/env bash
# Builds release archives into .dist. Run it as "make dist".
#
#   hack/dist.sh VERSION LDFLAGS OS/ARCH...
set -euo pipefail
cd "$(dirname "$0")/.."

version=$1 ldflags=$2
shift 2
rm -rf .dist/flotilla-*
for platform in "$@"; do
	name=flotilla-$version-${platform/\//-}
	GOOS=${platform%/*} GOARCH=${platform#*/} go build -ldflags "-s -w $ldflags" -o ".dist/$name/" ./cmd/...
	ln -s flotilla ".dist/$name/kubectl-flotilla"
	cp -R artifacts/chart artifacts/install.yaml artifacts/alerts.yaml ".dist/$name/"
	tar -C .dist -czf ".dist/$name.tar.gz" "$name"
	rm -r ".dist/$name"
done

cd .dist
if command -v sha256sum >/dev/null; then sha256sum -- *.tar.gz; else shasum -a 256 -- *.tar.gz; fi >SHA256SUMS
cat SHA256SUMS
