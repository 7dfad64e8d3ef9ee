package v1alpha1

const (
	// ProxyUserPrefix is put before the name of whoever reaches a member through its proxy.
	// It keeps a user of the host from passing for one of the member.
	ProxyUserPrefix = "flotilla:user:"
	// ProxyGroupPrefix does the same for each of that user's groups.
	ProxyGroupPrefix = "flotilla:group:"

	// AnnotationMember says which member an object is from, in what flotilla get prints. It is never stored.
	AnnotationMember = "flotilla.dev/member"
)

// ProxyPath returns the path of the host below which a member's API is served.
func ProxyPath(member string) string {
	return "/apis/" + SchemeGroupVersion.String() + "/memberclusters/" + member + "/proxy"
}
