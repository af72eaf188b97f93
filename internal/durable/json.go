package durable

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// ErrDamaged says that a file does not hold what was asked for.
var ErrDamaged = errors.New("damaged")

// WriteJSON is WriteFile for a value.
func WriteJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return WriteFile(path, data)
}

// ReadJSON reads what WriteJSON wrote.
func ReadJSON(path string, value any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return decode(path, data, value)
}

func decode(path string, data []byte, value any) error {
	if err := json.Unmarshal(data, value); err != nil {
		return fmt.Errorf("%s is %w: %w", path, ErrDamaged, err)
	}
	return nil
}

// ReadOrZero is ReadJSON with the zero value for a file that has yet to be written.
func ReadOrZero[T any](path string) (value T, err error) {
	if err := ReadJSON(path, &value); !errors.Is(err, fs.ErrNotExist) {
		return value, err
	}
	return value, nil
}

// OrRemove adds the way out to the error of a damaged file that is safe to lose.
func OrRemove(err error) error {
	if errors.Is(err, ErrDamaged) {
		return fmt.Errorf("%w: remove it", err)
	}
	return err
}
