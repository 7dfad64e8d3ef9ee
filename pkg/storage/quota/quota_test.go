package quota

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

func key(namespace, name string, revision int64) Key {
	return Key{Owner: manifest.Owner{Namespace: namespace, Name: name}, Revision: revision}
}

// bundle is at its first revision, and takes so many KiB as stored and ten times as many decoded.
func bundle(kib int64) Record {
	size := Size{Stored: kib << 10, Decoded: 10 * kib << 10}
	return Record{Size: size, Generation: 1, Latest: 1, Content: size}
}

func expect(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestABundleCountsWithItsRevisionFromTheMomentItIsAdmitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewLedger(Limits{Stored: 100 << 10, Decoded: 1 << 30}, nil)
		expect(t, l.Admit(key("a", "tried", 0), bundle(50), true), "")
		expect(t, l.Admit(key("a", "first", 0), bundle(30), false), "")
		const refusal = "would take 120 KiB as stored, and may take 100 KiB. The largest are first (60 KiB), second (60 KiB)"
		expect(t, l.Admit(key("a", "second", 0), bundle(30), false), refusal)
		expect(t, l.Admit(key("b", "other", 0), bundle(30), false), "")
		expect(t, l.Admit(key("", "unbounded", 0), bundle(999), false), "")

		l.Put(key("a", "first", 0), bundle(30))
		l.Put(key("a", "first", 1), Record{Size: bundle(30).Size})
		time.Sleep(2 * promiseTime)
		expect(t, l.Admit(key("a", "second", 0), bundle(30), false), refusal)
		expect(t, l.Admit(key("a", "first", 2), bundle(41), false), "--namespace-stored-size")
		// The write that was admitted to b never came.
		expect(t, l.Admit(key("b", "next", 0), bundle(50), true), "")

		l.Put(key("a", "first", 0), Record{})
		l.Put(key("a", "first", 1), Record{})
		if len(l.accounts) > 0 || l.unwritten != 0 {
			t.Errorf("an empty ledger has %v, and %d bytes on their way", l.accounts, l.unwritten)
		}
	})
}

func TestWhatCompressesWellIsBoundedToo(t *testing.T) {
	l := NewLedger(Limits{Stored: 1 << 30, Decoded: 100 << 10}, nil)
	expect(t, l.Admit(key("a", "x", 0), bundle(6), false), "120 KiB once decoded")
	if l.Put(key("a", "x", 0), bundle(6)); l.HasRoom("a") || l.Crowded("a") {
		t.Error("with its revision, the Bundle is past the limit, and without it not")
	}
	if l.Put(key("a", "x", 0), bundle(11)); !l.Crowded("a") {
		t.Error("the Bundle alone is past the limit")
	}
}

func TestGrowthIsRefusedWellBeforeTheStoreIsFull(t *testing.T) {
	l := NewLedger(Limits{Stored: 1 << 30, Decoded: 1 << 30}, func() (int64, int64) { return 700 << 10, 1000 << 10 })
	for name, kib := range map[string]int64{"": 200, "big": 300, "small": 5} {
		record := bundle(kib)
		record.Content = Size{}
		l.Put(key(name, "x", 0), record)
	}
	expect(t, l.Admit(key("small", "fits", 0), bundle(40), false), "")
	err := l.Admit(key("small", "next", 0), bundle(40), false)
	expect(t, err, "The largest users are namespace big (300 KiB), ClusterBundles (200 KiB), namespace small")
	if _, full := errors.AsType[*FullError](err); !full {
		t.Errorf("got a %T", err)
	}
}

func TestAPageHoldsAsManyObjectsAsTheNextOnesAllow(t *testing.T) {
	l := NewLedger(Limits{}, nil)
	for i, kib := range []int64{1, 50, 1, 40, 30} {
		l.Put(key("a", string(rune('a'+i)), 0), bundle(kib))
	}
	l.Put(key("", "x", 0), bundle(99))
	all := Scope{Namespaced: true}
	if bytes := l.Measure(all); bytes != 1220<<10 {
		t.Errorf("got %d bytes", bytes)
	}
	for from, want := range map[string]int64{"": 3, "a/a\x00": 2, "a/b\x00": 3, "a/e": 1, "b": 1} {
		if got := l.Layout(all).Fit(from, 800<<10); got != want {
			t.Errorf("from %q: got a page of %d, want %d", from, got, want)
		}
	}
}

func TestAWriteThatMayFailMakesNothingSmaller(t *testing.T) {
	l := NewLedger(Limits{Stored: 100 << 10, Decoded: 1 << 30}, nil)
	l.Put(key("a", "large", 0), Record{Size: Size{Stored: 90 << 10}})
	expect(t, l.Admit(key("a", "large", 0), Record{Size: Size{Stored: 1}}, false), "")
	expect(t, l.Admit(key("a", "other", 0), Record{Size: Size{Stored: 20 << 10}}, false), "would take 110 KiB")
}
