// Package e2e tests the built binary as an ordinary user with no network. Only models
// and outside services are scripted.
package e2e

import (
	"testing"

	"sbx/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
