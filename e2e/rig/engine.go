package rig

import (
	"cmp"
	"os"
	"strconv"
)

// What e2e/engines tells the tests.
const (
	engineVariable   = "SBX_TEST_ENGINE"
	daemonVariable   = "SBX_TEST_DAEMON"
	rootlessVariable = "SBX_TEST_ROOTLESS"
	builtVariable    = "SBX_TEST_BUILT"
)

// OnEngine returns the variables with which the tests use that engine, at the daemon that
// variable names, and the programs that Build has made in built.
func OnEngine(engine, variable string, rootless bool, built string) []string {
	return []string{engineVariable + "=" + engine, daemonVariable + "=" + variable, builtVariable + "=" + built, rootlessVariable + "=" + strconv.FormatBool(rootless)}
}

// Engine is the one that every World's settings choose.
func Engine() string { return cmp.Or(os.Getenv(engineVariable), "native") }

// Rootless reports whether Engine is a daemon that runs as the person.
func Rootless() bool { return os.Getenv(rootlessVariable) == "true" }

func (w *World) chooseEngine() {
	if variable := os.Getenv(daemonVariable); variable != "" {
		w.Env = append(w.Env, variable)
	}
	if engineSetting() != "" {
		w.Configure("")
	}
}

func engineSetting() string {
	if Engine() == "native" {
		return ""
	}
	return "engine = '" + Engine() + "'\n"
}
