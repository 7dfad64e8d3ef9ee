// Package assignment holds the values that cross the middle of the program: an
// Assignment goes down from the controller to a member's worker, and a Report
// comes back up. None of them is changed once it has been sent.
//
// Of the other groups, it may import only manifest, plan/placement and template.
package assignment
