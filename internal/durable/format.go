package durable

import (
	"encoding/json"
	"fmt"
)

// CheckFormat refuses something that a later release wrote.
func CheckFormat[N int | int64](what string, stated, known N) error {
	if stated > known {
		return fmt.Errorf("%s has format %d, which is newer than this sbx reads (%d): upgrade sbx", what, stated, known)
	}
	return nil
}

// ReadKnown is ReadOrZero for a file that states its format from the second on, if not before, under that key of an object.
func ReadKnown[T any](path string, known int) (value T, _ error) {
	data, err := ReadOrZero[json.RawMessage](path)
	if data == nil || err != nil {
		return value, err
	}
	var head struct{ Format int }
	_ = json.Unmarshal(data, &head) // any other shape is of the first format
	if err := CheckFormat(path, head.Format, known); err != nil {
		return value, err
	}
	err = decode(path, data, &value)
	return value, err
}
