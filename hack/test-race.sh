#!/usr/bin/env bash
# Runs the end-to-end tests against a server that was built with the race detector.
# Arguments go to the end-to-end tests. The detector needs a C compiler.
set -euo pipefail
cd "$(dirname "$0")/.."

programs=$PWD/.bin/race
rm -rf "$programs"
CGO_ENABLED=1 go build -race -o "$programs/" ./cmd/flotilla-apiserver
CGO_ENABLED=0 go build -o "$programs/" ./cmd/flotilla ./cmd/flotilla-agent

# These tests expect a limit on size or memory. The detector makes the server so slow that the limit on time comes first.
slow='^Test(WhatAsksForTooMuch|AChartThatFailsLeavesAloneWhatRuns)'

# A server's own log goes with its fleet, and a server that is killed has no exit status, so reports go to files.
status=0
CGO_ENABLED=0 FLOTILLA_BIN=$programs GORACE="log_path=$programs/report" \
	go test -count=1 -parallel 4 -timeout 90m -skip "$slow" ./hack/test/e2e "$@" || status=$?
if compgen -G "$programs/report.*" >/dev/null; then
	cat "$programs"/report.*
	echo "The server has data races. The reports are in $programs." >&2
	exit 1
fi
exit "$status"
