package placement

// PlaceAmongAll is Place with no shortlist.
func PlaceAmongAll(fleet *Fleet, r Request) (Decision, error) {
	pool, err := fleet.newPool(&r)
	if err != nil {
		return Decision{}, err
	}
	if r.groups, err = NewGroups(r.Placement.Preferences); err != nil {
		return Decision{}, err
	}
	return r.place(fleet, pool, pool.candidates)
}
