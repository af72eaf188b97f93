// Package session asks systemd to keep a run going while the person is away. Where
// there is no systemd, nothing puts the machine to sleep or ends processes at logout.
package session

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"
)

const (
	logind     = "org.freedesktop.login1"
	logindPath = "/org/freedesktop/login1"
	patience   = 5 * time.Second
)

// ErrNoLogind means that nothing answers for logind.
var ErrNoLogind = errors.New("logind is not running")

func withLogind(ctx context.Context, use func(context.Context, *dbus.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	bus, err := dbus.ConnectSystemBus(dbus.WithContext(ctx))
	if err != nil {
		return ErrNoLogind
	}
	defer bus.Close()
	err = use(ctx, bus)
	if refusal, ok := errors.AsType[dbus.Error](err); ok && refusal.Name == "org.freedesktop.DBus.Error.ServiceUnknown" {
		return ErrNoLogind
	}
	return err
}

// StayAwake keeps the machine from idle sleep until release is called or the process ends.
func StayAwake(ctx context.Context, why string) (release func(), err error) {
	var lock dbus.UnixFD
	err = withLogind(ctx, func(ctx context.Context, bus *dbus.Conn) (err error) {
		// Desktops heed only "sleep", which a remote login may not be allowed to hold.
		for _, what := range []string{"idle:sleep", "idle"} {
			call := bus.Object(logind, logindPath).CallWithContext(ctx, logind+".Manager.Inhibit", 0, what, "sbx", why, "block")
			if err = call.Store(&lock); err == nil {
				break
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	unix.CloseOnExec(int(lock))
	return func() { _ = unix.Close(int(lock)) }, nil
}

// SurviveLogout moves this process out of the login session and into the person's
// service manager, and has that linger after the last logout. It reports whether it
// had to turn lingering on.
func SurviveLogout(ctx context.Context) (turnedOn bool, err error) {
	err = withLogind(ctx, func(ctx context.Context, bus *dbus.Conn) error {
		manager := bus.Object(logind, logindPath)
		var user dbus.ObjectPath
		if manager.CallWithContext(ctx, logind+".Manager.GetUser", 0, uint32(os.Getuid())).Store(&user) != nil {
			return nil //nolint:nilerr // not logged in, so there is no logout to survive
		}
		var lingers bool
		err := bus.Object(logind, user).CallWithContext(ctx, "org.freedesktop.DBus.Properties.Get", 0, logind+".User", "Linger").Store(&lingers)
		if err == nil && !lingers {
			err = manager.CallWithContext(ctx, logind+".Manager.SetUserLinger", 0, uint32(os.Getuid()), true, false).Err
			turnedOn = err == nil
		}
		return errors.Join(err, enterOwnScope(ctx))
	})
	return turnedOn, err
}

func enterOwnScope(ctx context.Context) error {
	type property struct {
		Name  string
		Value dbus.Variant
	}
	type unit struct {
		Name       string
		Properties []property
	}
	properties := []property{
		{"Description", dbus.MakeVariant("sbx supervisor")},
		{"PIDs", dbus.MakeVariant([]uint32{uint32(os.Getpid())})},
		{"CollectMode", dbus.MakeVariant("inactive-or-failed")},
	}
	return withSession(ctx, func(bus *dbus.Conn) error {
		return bus.Object("org.freedesktop.systemd1", "/org/freedesktop/systemd1").CallWithContext(ctx,
			"org.freedesktop.systemd1.Manager.StartTransientUnit", 0,
			fmt.Sprintf("sbx-supervisor-%d.scope", os.Getpid()), "fail", properties, []unit{}).Err
	})
}
