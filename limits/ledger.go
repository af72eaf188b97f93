package limits

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"sbx/internal/durable"
	"sbx/internal/money"
)

// ledgerFormat is the version of a balance file's layout.
const ledgerFormat = 1

// A ledger is the folder that holds one person's spend:
//
//	runs/RUN.json   the run's balance, replaced whole, and only by the run's supervisor
//	days/DATE/RUN   an empty file, made before the run's first hold of that day
//
// One writer a file needs no lock, and a replaced file is never half written. A
// reader opens one run's file, or those of one day, however old the ledger is.
type ledger string

// A balance is one run's totals by UTC date. A hold and its charge belong to the date of the hold.
type balance struct {
	Days map[string]Totals `json:"days"`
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

func (l ledger) runPath(run string) string { return filepath.Join(string(l), "runs", run+".json") }
func (l ledger) dayPath(day string) string { return filepath.Join(string(l), "days", day) }

// read returns an empty balance for a run that never held anything.
func (l ledger) read(run string) (balance, error) {
	b, path := balance{Days: map[string]Totals{}}, l.runPath(run)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return b, nil
	}
	if err != nil {
		return b, fmt.Errorf("read the spend ledger: %w", err)
	}
	var file balanceFile
	err = json.Unmarshal(data, &file)
	if file.Format > ledgerFormat {
		return b, fmt.Errorf("the spend ledger %s has format %d, newer than this sbx reads (%d): upgrade sbx", path, file.Format, ledgerFormat)
	}
	if err != nil || file.Format < 1 || file.SHA256 != checksum(file.Balance) || json.Unmarshal(file.Balance, &b) != nil {
		return b, fmt.Errorf("the spend ledger %s is damaged, so paid calls are blocked: restore the file, or delete it to forget what that run spent", path)
	}
	return b, nil
}

func (l ledger) write(run string, b balance) error {
	content, err := json.Marshal(b)
	if err != nil {
		return err
	}
	data, err := json.Marshal(balanceFile{Format: ledgerFormat, SHA256: checksum(content), Balance: content})
	if err != nil {
		return err
	}
	if err := durable.WriteFile(l.runPath(run), append(data, '\n')); err != nil {
		return fmt.Errorf("write the spend ledger: %w", err)
	}
	return nil
}

// enrol lists run under day, where every other run's daily cap will find it.
func (l ledger) enrol(run, day string) error {
	dir := l.dayPath(day)
	for _, needed := range []string{dir, filepath.Dir(l.runPath(run))} {
		if err := os.MkdirAll(needed, 0o700); err != nil {
			return err
		}
	}
	if err := os.WriteFile(filepath.Join(dir, run), nil, 0o600); err != nil {
		return err
	}
	return errors.Join(durable.SyncDir(dir), durable.SyncDir(filepath.Dir(dir)),
		durable.SyncDir(string(l)), durable.SyncDir(filepath.Dir(string(l))))
}

// committedOn returns what all runs together have spent and hold on day.
func (l ledger) committedOn(day string) (money.Micros, error) {
	runs, err := os.ReadDir(l.dayPath(day))
	if err != nil {
		return 0, fmt.Errorf("read the spend ledger: %w", err)
	}
	var sum Totals
	for _, run := range runs {
		b, err := l.read(run.Name())
		if err != nil {
			return 0, err
		}
		sum = sum.plus(b.Days[day])
	}
	return sum.committed(), nil
}
