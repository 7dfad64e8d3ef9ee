// Package apiserver puts the API group together: scheme, codecs, OpenAPI, admission and storage.
//
// Of the other groups, it may import only artifact, assignment, builder, fairness, hub, integration, manifest,
// member, plan, storage, telemetry, template, worker/apply, worker/handover, worker/prepare and worker/record.
package apiserver
