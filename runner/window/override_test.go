package window_test

import (
	"testing"

	"sbx/runner/window"
)

func TestAnOverrideIsWrittenIntoItsOwnBlockAlone(t *testing.T) {
	const page = "# Mine\n## C1\n- **Override:** old\nand more\n\n## C2\nChoice: b\n"
	c := window.Choice{Number: 1, Override: "new"}
	got := window.Choice{Number: 2, Override: "x"}.WithOverride(c.AsApplied().WithApplied(c.AsApplied().WithApplied(c.WithOverride(page))))
	if want := "# Mine\n## C1\nApplied: new\nOverride: new\n\n## C2\nChoice: b\nOverride: x\n"; got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
	if read := window.ParseChoices(got); read[0].Pending() || !read[1].Pending() {
		t.Errorf("read back as %+v", read)
	}
}

func TestAnOverrideInAPastedCopyOfABlockCounts(t *testing.T) {
	for _, page := range []string{"## C1\nOverride: x\n## C1\nOverride:\n", "## C1\nOverride:\n## C1\nOverride: x\n"} {
		if read := window.ParseChoices(page); len(read) != 1 || read[0].Override != "x" {
			t.Errorf("%q is read as %+v", page, read)
		}
	}
}
