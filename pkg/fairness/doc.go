// Package fairness groups the queues, shares and meters that keep one namespace from slowing down or starving another.
//
// It imports no other group.
package fairness
