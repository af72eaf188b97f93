package session

import (
	"context"
	"html"

	"github.com/godbus/dbus/v5"
)

func withSession(ctx context.Context, use func(*dbus.Conn) error) error {
	bus, err := dbus.SessionBusPrivateNoAutoStartup(dbus.WithContext(ctx))
	if err != nil {
		return err
	}
	defer bus.Close()
	if err := bus.Auth(nil); err != nil { // nothing would read the answer to Hello, or end the wait for it
		return err
	}
	if err := bus.Hello(); err != nil {
		return err
	}
	return use(bus)
}

// Notify shows a notice on the person's desktop.
func Notify(ctx context.Context, title, text string) error {
	const service, replacesNone, usualTime = "org.freedesktop.Notifications", uint32(0), int32(-1)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return withSession(ctx, func(bus *dbus.Conn) error {
		return bus.Object(service, "/org/freedesktop/Notifications").CallWithContext(ctx, service+".Notify", 0,
			"sbx", replacesNone, "", title, html.EscapeString(text), []string{}, map[string]dbus.Variant{}, usualTime).Err
	})
}
