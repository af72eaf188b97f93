package runner

import (
	"errors"
	"fmt"
	"testing"
)

func TestARepeatedErrorIsToldOnceAndHidesNoOther(t *testing.T) {
	full := errors.New("the disk is full")
	again := fmt.Errorf("save the rest: %w", errors.New(full.Error()))
	if got := joinNews(full, again); got.Error() != full.Error() {
		t.Errorf("a second try gives %q", got)
	}
	unended := errors.New("the container did not end")
	if got := joinNews(full, errors.Join(unended, again)); !errors.Is(got, unended) || !errors.Is(got, full) {
		t.Errorf("beside another error it gives %q", got)
	}
}
