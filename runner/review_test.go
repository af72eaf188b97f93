package runner

import (
	"fmt"
	"strings"
	"testing"
)

func TestAReviewersDiffIsCutAtItsBoundAndSaysSo(t *testing.T) {
	var patch headWriter
	kept := strings.Repeat("+", 16<<20)
	fmt.Fprint(&patch, kept[1:])
	fmt.Fprint(&patch, "+more")
	fmt.Fprint(&patch, "!")
	if rest, _ := strings.CutPrefix(patch.String(), kept); rest != "\n[… 5 bytes cut …]\n" {
		t.Errorf("after the first 16 MiB comes %.80q", rest)
	}
}
