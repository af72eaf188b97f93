package build

import (
	"fmt"
	"strings"
	"testing"

	"sbx/images"
)

func TestABuildEndsAtTheMostLayers(t *testing.T) {
	b := &Builder{Store: images.StoreIn(t.TempDir()), Say: func(string) {}}
	err := b.addLayer(t.Context(), &images.Stack{Layers: make([]string, 400)}, "a step", nil, func(string) error { return nil })
	if !strings.Contains(fmt.Sprint(err), "at most 400 layers") {
		t.Errorf("got %v", err)
	}
}
