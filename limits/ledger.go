package limits

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"sbx/internal/durable"
)

const (
	// ledgerFormat is the version of a balance file's layout.
	ledgerFormat = 2
	// sector is what a disk writes whole or not at all.
	sector = 512
)

// A ledger is the folder that holds one person's spend:
//
//	runs/RUN.json      the run's balance, written only by the run's supervisor
//	days/DATE/RUN      an empty file, made before the run's first hold of that day
//	forks/ORIGIN/RUN   an empty file, made before a fork's first hold
//	effort/ORIGIN/RUN  the steps and time that the run has used, in a balance of their own
//
// One writer a file needs no lock. A reader opens the files of one run and its
// forks, or those of one day, however old the ledger is.
type ledger string

// A balance is one run's totals by UTC date. A hold and its charge belong to the date of the hold.
type balance struct {
	Days   map[string]Totals `json:"days"`
	Holder int               `json:"holder,omitempty"` // the PID that wrote it
	Effort Effort            `json:"effort,omitzero"`
}

// A balanceFile's checksum makes damage that is still valid JSON show.
type balanceFile struct {
	Format  int             `json:"format"`
	SHA256  string          `json:"sha256"`
	Balance json.RawMessage `json:"balance"`
}

func checksum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func (b balance) total() (sum Totals) {
	for _, day := range b.Days {
		sum = sum.plus(day)
	}
	return sum
}

// isAlive says whether b's holds may yet be settled. A wrong yes costs only a wait.
func (b balance) isAlive() bool { return b.Holder > 0 && unix.Kill(b.Holder, 0) == nil }

func (l ledger) runPath(run string) string      { return filepath.Join(string(l), "runs", run+".json") }
func (l ledger) dayPath(day string) string      { return filepath.Join(string(l), "days", day) }
func (l ledger) forksPath(origin string) string { return filepath.Join(string(l), "forks", origin) }

// read returns an empty balance for a run that never held anything.
func (l ledger) read(run string) (balance, error) { return readBalance(l.runPath(run), "paid calls") }

func readBalance(path, blocked string) (balance, error) {
	// A read that meets a write can see part of each, so only damage that lasts is damage.
	for pause := time.Millisecond; pause < 200*time.Millisecond; pause *= 2 {
		b := balance{Days: map[string]Totals{}}
		data, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			return b, nil
		}
		if err != nil {
			return b, fmt.Errorf("read the spend ledger: %w", err)
		}
		var file balanceFile
		err = json.Unmarshal(data, &file)
		if err := durable.CheckFormat("the spend ledger "+path, file.Format, ledgerFormat); err != nil {
			return b, err
		}
		if err == nil && file.Format > 0 && file.SHA256 == checksum(file.Balance) && json.Unmarshal(file.Balance, &b) == nil {
			return b, nil
		}
		time.Sleep(pause)
	}
	return balance{}, fmt.Errorf("the spend ledger %s is damaged, so %s are blocked: restore the file, or delete it to forget what that run spent", path, blocked)
}

// write leaves the old balance or the new after any crash. The new one is sure to outlast a power cut only after sync.
func (l ledger) write(run string, b balance) error { return writeBalance(l.runPath(run), b) }

func writeBalance(path string, b balance) error {
	content, err := json.Marshal(b)
	if err != nil {
		return err
	}
	data, err := json.Marshal(balanceFile{Format: ledgerFormat, SHA256: checksum(content), Balance: content})
	if err != nil {
		return err
	}
	data = append(append(data, bytes.Repeat([]byte(" "), max(sector-1-len(data), 0))...), '\n')
	// Overwriting one sector changes no name and no size, so it takes one cheap sync where a rename takes two dear ones.
	if info, err := os.Stat(path); err == nil && info.Size() == sector && len(data) == sector {
		return withFile(path, func(file *os.File) error {
			_, err := file.Write(data)
			return err
		})
	}
	return writeError(durable.WriteFile(path, data))
}

func (l ledger) sync(run string) error {
	return withFile(l.runPath(run), func(file *os.File) error { return unix.Fdatasync(int(file.Fd())) })
}

func withFile(path string, use func(*os.File) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err == nil {
		err = errors.Join(use(file), file.Close())
	}
	return writeError(err)
}

func writeError(err error) error {
	if err != nil {
		return fmt.Errorf("write the spend ledger: %w", err)
	}
	return nil
}

// enrol lists run where the caps of other runs will find it: under day, and under its origin if it has one.
func (l ledger) enrol(run, origin, day string) error {
	lists := []string{l.dayPath(day)}
	if origin != "" {
		lists = append(lists, l.forksPath(origin))
	}
	err := os.MkdirAll(filepath.Dir(l.runPath(run)), 0o700)
	for _, dir := range lists {
		err = errors.Join(err, os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, run), nil, 0o600),
			durable.SyncDir(dir), durable.SyncDir(filepath.Dir(dir)))
	}
	return writeError(errors.Join(err, durable.SyncDir(string(l)), durable.SyncDir(filepath.Dir(string(l)))))
}

// listed returns the runs that are enrolled in dir, and those others, each once.
func listed(dir string, runs ...string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the spend ledger: %w", err)
	}
	for _, entry := range entries {
		runs = append(runs, entry.Name())
	}
	slices.Sort(runs)
	return slices.Compact(runs), nil
}
