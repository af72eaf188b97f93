package record

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func write(t *testing.T, path string, entries ...Entry) {
	t.Helper()
	w, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	for _, e := range entries {
		if _, err := w.Append(e); err != nil {
			t.Fatal(err)
		}
	}
}

func read(data []byte) (entries []Entry, err error) {
	keep := func(e Entry) error {
		entries = append(entries, e)
		return nil
	}
	r := NewReader(bytes.NewReader(data))
	if err := r.Read(keep); err != nil {
		return entries, err
	}
	err = r.Flush(keep)
	return entries, err
}

func sample(t *testing.T, entries ...Entry) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), "record")
	write(t, path, entries...)
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func note(text string) Entry { return Entry{Kind: KindNote, Text: text} }

func TestARecordCutAnywhereGoesOnFromItsLastWholeLine(t *testing.T) {
	whole := sample(t, note("one"), note(strings.Repeat("long", 3000)), note("three"))
	path := filepath.Join(t.TempDir(), "record")
	for size := 0; size <= len(whole); size += 1 + size/200 {
		if err := os.WriteFile(path, whole[:size], 0o600); err != nil {
			t.Fatal(err)
		}
		kept := bytes.Count(whole[:size], []byte("\n"))
		if last, err := Last(path); err != nil || last.Seq != int64(kept) {
			t.Fatalf("cut at %d: the last entry is %d, %v", size, last.Seq, err)
		}
		write(t, path, note("after"))
		data, _ := os.ReadFile(path)
		if entries, err := read(data); err != nil || len(entries) != kept+1 || entries[kept].Text != "after" {
			t.Fatalf("cut at %d: %d entries, %v", size, len(entries), err)
		}
	}
}

func TestAChangedOrMissingLineIsNamed(t *testing.T) {
	whole := string(sample(t, note("one"), note("two"), note("three")))
	lines := strings.SplitAfter(whole, "\n")
	for data, want := range map[string]string{
		strings.Replace(whole, "two", "2", 1):                  "line 3",
		lines[0] + lines[2]:                                    "line 2",
		lines[1] + lines[2]:                                    "line 1",
		strings.Replace(whole, `"format":2`, `"format":99`, 1): "upgrade sbx",
	} {
		if _, err := read([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestARequestComesOutOnceWithWhatItCost(t *testing.T) {
	request := func(host string) Entry {
		return Entry{Kind: KindRequest, Request: &Request{Host: host, Verdict: Allowed}, Cost: &Cost{USD: 900, Estimate: true}}
	}
	entries, err := read(sample(t, request("cut.test"), request("whole.test"),
		Entry{Kind: KindResponse, Response: &Response{Of: 2, Status: 200}, Cost: &Cost{USD: 7}}))
	if err != nil || len(entries) != 2 {
		t.Fatalf("%d entries, %v", len(entries), err)
	}
	if e := entries[0]; e.Kind != KindRequest || e.Host != "whole.test" || e.Status != 200 || *e.Cost != (Cost{USD: 7}) {
		t.Errorf("the answered request is %+v with %+v", e.Request, e.Cost)
	}
	if e := entries[1]; e.Host != "cut.test" || *e.Cost != (Cost{USD: 900, Estimate: true}) {
		t.Errorf("the unanswered request is %+v with %+v", e.Request, e.Cost)
	}
}

func TestOnlyAFreeResponseWaitsAndNotForLong(t *testing.T) {
	path := filepath.Join(t.TempDir(), "record")
	w, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	written := func() int64 {
		last, err := Last(path)
		if err != nil {
			t.Fatal(err)
		}
		return last.Seq
	}
	free := Entry{Kind: KindResponse, Response: &Response{}, Cost: &Cost{}}
	rushed := func(last Entry) (seq int64) {
		for _, e := range []Entry{free, free, free, last} {
			if seq, err = w.Append(e); err != nil {
				t.Fatal(err)
			}
		}
		return seq
	}
	for range 20 {
		for _, e := range []Entry{{Kind: KindRequest, Request: &Request{}}, {Kind: KindResponse, Response: &Response{}, Cost: &Cost{USD: 1}}} {
			if rushed(e) != written() {
				t.Fatalf("a %s line waited", e.Kind)
			}
		}
		if rushed(free); !strings.HasPrefix(w.Head(), fmt.Sprint(written(), ":")) {
			t.Fatal("the head names a line that is not in the file")
		}
	}
	for seq, deadline := rushed(free), time.Now().Add(20*time.Second); written() != seq; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the last line never came")
		}
	}
}
