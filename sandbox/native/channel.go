package native

import (
	"errors"
	"io"
	"net"
	"os"
	"unicode/utf8"

	"github.com/opencontainers/runtime-spec/specs-go"

	"sbx/internal/frame"
)

// The first two frames on init's stream.
const (
	kindSpec   frame.Kind = iota + 1
	kindSealed            // an outcome
)

// An outcome is how sealing went. Its fields are empty when all went well.
type outcome struct {
	Unsealed     *failure
	Unredirected *failure
	Flaw         string
}

// A Channel is the supervisor's ends of init's two sockets, and that part of a sandbox.Init.
type Channel struct {
	Conn, Descriptors *net.UnixConn
	outcome           outcome
}

// A sentSpec is a spec with the bytes that JSON would replace.
type sentSpec struct {
	Spec    *specs.Spec
	NotUTF8 map[int][]byte // by index in hostTexts
}

// hostTexts are the parts of spec that hold the person's names and values.
func hostTexts(spec *specs.Spec) []*string {
	texts := []*string{&spec.Root.Path, &spec.Process.Cwd}
	lists := [][]string{spec.Linux.MaskedPaths, spec.Process.Args, spec.Process.Env}
	for i := range spec.Mounts {
		m := &spec.Mounts[i]
		texts, lists = append(texts, &m.Source, &m.Destination), append(lists, m.Options)
	}
	for _, list := range lists {
		for i := range list {
			texts = append(texts, &list[i])
		}
	}
	return texts
}

// SendSpec tells init what to seal itself as.
func SendSpec(stream io.ReadWriteCloser, spec *specs.Spec) error {
	sent := sentSpec{spec, map[int][]byte{}}
	for i, text := range hostTexts(spec) {
		if !utf8.ValidString(*text) {
			sent.NotUTF8[i] = []byte(*text)
		}
	}
	return frame.New(stream).Send(kindSpec, sent)
}

// AwaitSeal returns once init has done so.
func (c *Channel) AwaitSeal() error {
	if err := frame.New(c.Conn).Receive(kindSealed, &c.outcome); err != nil || c.outcome.Unsealed == nil {
		return err
	}
	return diagnose(c.outcome.Unsealed)
}

// Stream implements sandbox.Init.
func (c *Channel) Stream() io.ReadWriteCloser { return c.Conn }

// Socket implements sandbox.Handover.
func (c *Channel) Socket(serial uint64) (*os.File, error) {
	return receiveSocket(c.Descriptors, serial)
}

// Redirects implements sandbox.Init.
func (c *Channel) Redirects() error {
	if why := c.outcome.Unredirected; why != nil {
		return errors.New(why.Message)
	}
	return nil
}

// Flaw implements sandbox.Init.
func (c *Channel) Flaw() string { return c.outcome.Flaw }

// ReceiveSpec is the other end of SendSpec.
func ReceiveSpec(stream io.ReadWriteCloser) (*specs.Spec, error) {
	var sent sentSpec
	if err := frame.New(stream).Receive(kindSpec, &sent); err != nil {
		return nil, err
	}
	texts := hostTexts(sent.Spec)
	for i, text := range sent.NotUTF8 {
		*texts[i] = string(text)
	}
	return sent.Spec, nil
}

// ReportSeal is the other end of AwaitSeal, for an init that is sealed.
func ReportSeal(stream io.ReadWriteCloser, unredirected error, flaw string) error {
	result := outcome{Flaw: flaw}
	if unredirected != nil {
		result.Unredirected = failed(stageRedirect, unredirected)
	}
	return result.report(stream)
}

// ReportUnsealed is ReportSeal for a root that could not be built.
func ReportUnsealed(stream io.ReadWriteCloser, why error) error {
	return outcome{Unsealed: failed(stageMounts, why)}.report(stream)
}

func (o outcome) report(stream io.ReadWriteCloser) error {
	if err := frame.New(stream).Send(kindSealed, o); err != nil || o.Unsealed == nil {
		return err
	}
	// The engine closes its end when init exits, and must have read why by then.
	_, _ = io.Copy(io.Discard, stream)
	return errors.New(o.Unsealed.Message)
}
