// Package cli is the flotilla command. Each verb has a file of its name, and a large one has more, such as
// diff_repository.go. root.go lists them all.
//
// The verbs are made of a few shared parts, each of which brings its own flags:
//
//   - env, in env.go, has the streams and the client for the host.
//   - target, in target.go, turns NAME, -n and --cluster-scoped into one Bundle.
//   - bundleChoice, in several.go, turns -f, -l and --repository into several.
//   - draft, in draft.go, is the edit that the flags of apply, diff and render describe.
//   - waiter, in wait.go, is --wait and --timeout.
//   - memberFlags, in member.go, is the caller's own way into a member.
//
// The packages below this one know no flag. hub talks to the host, view lays out text, and ui is the web page.
// source reads files, archive is the format of a backup, access sets up a member, survey reads one for import,
// and reach goes through the proxy.
package cli
