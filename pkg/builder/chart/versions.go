package chart

// VersionName returns the name of the artifact for an entry of a chart's memberValues that has a version.
// The name of a chart has no slash, so no chart's own artifact is called so.
func VersionName(chart, entry string) string { return chart + "/" + entry }
