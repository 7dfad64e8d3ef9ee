package prepare

// UnusedImages returns the entries of spec.images that match nothing which the member's charts have rendered.
func (r *Rendering) UnusedImages() []string { return r.bound.UnusedImages() }
