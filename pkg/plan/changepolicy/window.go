package changepolicy

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // A window must not depend on which zones the server's image has.

	"github.com/robfig/cron/v3"
)

var fiveFields = cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow)

// ParseSchedule reads the five fields of cron.
func ParseSchedule(text string) (cron.Schedule, error) {
	if len(strings.Fields(text)) != 5 || strings.Contains(text, "TZ=") {
		return nil, errors.New(`must be the five fields of cron, such as "0 2 * * 1-4"; a zone belongs in timeZone`)
	}
	schedule, err := fiveFields.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("must be the five fields of cron: %w", err)
	}
	if schedule.Next(time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return nil, errors.New("names a day that never comes")
	}
	return schedule, nil
}

// zones caches a *time.Location for each name that was found.
var zones sync.Map

// LoadZone returns the zone of a name. It never falls back on another.
func LoadZone(name string) (*time.Location, error) {
	if known, ok := zones.Load(name); ok {
		return known.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	isServersZone := name == "" || strings.EqualFold(name, "Local") || name == "localtime"
	isPath := strings.Contains(name, "//") || strings.Contains(name, ".")
	if err != nil || isServersZone || isPath {
		return nil, errors.New("must be the name of a time zone, such as Europe/Berlin or UTC")
	}
	zones.Store(name, zone)
	return zone, nil
}

// window is a compiled change window. Its schedule is given only readings of a wall clock, as if they were UTC,
// so that the cron library never has to deal with daylight saving.
type window struct {
	schedule cron.Schedule
	duration time.Duration
	zone     *time.Location
}

// nextOpen returns the first moment from a time on at which the window is open, or zero if there is none for years.
func (w window) nextOpen(from time.Time) time.Time {
	reading := w.schedule.Next(readingAt(from.Add(-w.duration), w.zone))
	for !reading.IsZero() {
		opens := momentOf(reading, w.zone)
		if opens.After(from) {
			return opens
		}
		if opens.Add(w.duration).After(from) {
			return from
		}
		reading = w.schedule.Next(reading)
	}
	return time.Time{}
}

// readingAt returns what a zone's clocks show at a moment, as a time in UTC.
func readingAt(moment time.Time, zone *time.Location) time.Time {
	_, offset := moment.In(zone).Zone()
	return moment.UTC().Add(time.Duration(offset) * time.Second)
}

// momentOf returns the first moment at which a zone's clocks show a reading, or have jumped past it.
func momentOf(reading time.Time, zone *time.Location) time.Time {
	// No zone is a day ahead of UTC, so the clocks have not reached the reading by then.
	for moment := reading.Add(-24 * time.Hour); ; {
		_, nextChange := moment.In(zone).ZoneBounds()
		reached := moment.Add(max(0, reading.Sub(readingAt(moment, zone))))
		if !nextChange.After(moment) || reached.Before(nextChange) {
			return reached
		}
		moment = nextChange.UTC()
	}
}
