// Package fairness groups the queues, shares and meters that keep one namespace from slowing down or starving another.
//
// Of the other groups, it may import only manifest.
package fairness
