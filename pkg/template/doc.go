// Package template turns a revision of a Bundle into the objects for one member:
// it cleans them, substitutes variables, applies overrides, and sets images and
// replica shares. It talks to no cluster.
//
// Of the other groups, it may import only builder/chart, fairness/budget, manifest, plan/placement and
// telemetry/message.
package template
