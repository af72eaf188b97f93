package durable

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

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
	if err := json.Unmarshal(data, value); err != nil {
		return fmt.Errorf("%s is damaged: %w", path, err)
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
