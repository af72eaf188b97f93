package publish

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math/big"
	"slices"
	"strings"

	"sbx/internal/money"
	"sbx/internal/record"
)

// maxFieldText bounds the names and bounded values of one body together, since they are recorded.
const maxFieldText = 16 << 10

// ReadsFields reports whether l looks into a request's body.
func ReadsFields(l record.Limit) bool { return l.Fields != nil || l.PriceField != "" }

// ReadFields returns as much of a JSON body as the limits look at. Each element of a list is a value of the list's field.
func ReadFields(body io.Reader, limits []record.Limit) (map[string][]string, error) {
	o, err := readObject(body, maxJSON)
	if err != nil {
		return nil, err
	}
	f := fieldReader{limits: limits, found: map[string][]string{}}
	for _, l := range limits {
		if l.PriceField != "" {
			f.bounded = append(f.bounded, l.PriceField)
		}
		for _, b := range l.Fields {
			if !isFree(b) {
				f.bounded = append(f.bounded, b.Field)
			}
		}
	}
	if f.visit("", o); f.size > maxFieldText {
		return nil, fmt.Errorf("the body's bounded fields are over %d KiB together", maxFieldText>>10)
	}
	return f.found, nil
}

type fieldReader struct {
	limits  []record.Limit
	bounded []string
	found   map[string][]string
	size    int
}

func (f *fieldReader) visit(path string, value any) {
	if f.size > maxFieldText {
		return
	}
	o, isObject := value.(object)
	list, isList := value.([]any)
	for key, inner := range o {
		// A key with a dot, or an empty one, must not pass for a path.
		f.visit(strings.TrimPrefix(path+"."+cmp.Or(strings.ReplaceAll(key, ".", `\.`), `\`), "."), inner)
	}
	for _, inner := range list {
		f.visit(path, inner)
	}
	if len(o)+len(list) > 0 || path == "" {
		return
	}
	// Some servers take a key in any case.
	if slices.ContainsFunc(f.bounded, func(field string) bool { return isWithin(fold(path), fold(field)) }) {
		text := fmt.Sprint(value)
		if value == nil || isObject || isList {
			text = "null"
		}
		f.found[path], f.size = append(f.found[path], text), f.size+len(path)+len(text)+1
	} else if _, seen := f.found[path]; !seen && slices.ContainsFunc(f.limits, func(l record.Limit) bool { return !lists(l, path) }) {
		f.found[path], f.size = []string{}, f.size+len(path)+1
	}
}

func fold(text string) string { return strings.ToLower(strings.ToUpper(text)) }

func isWithin(path, field string) bool { return path == field || strings.HasPrefix(path, field+".") }

func isFree(b record.Bound) bool { return b.OneOf == nil && b.Min == "" }

// lists reports whether l lets a body have the field at all.
func lists(l record.Limit, path string) bool {
	return l.Fields == nil || path == l.PriceField ||
		slices.ContainsFunc(l.Fields, func(b record.Bound) bool { return path == b.Field || isFree(b) && isWithin(path, b.Field) })
}

func weighFields(l record.Limit, fields map[string][]string) string {
	for _, path := range slices.Sorted(maps.Keys(fields)) {
		if !lists(l, path) || l.PriceField != "" && path != l.PriceField && isWithin(fold(path), fold(l.PriceField)) {
			return fmt.Sprintf("the field %.100q is not granted", path)
		}
	}
	for _, b := range l.Fields {
		if !isFree(b) && len(fields[b.Field]) == 0 {
			return fmt.Sprintf("the field %q is missing, and must be %s", b.Field, describeBound(b))
		}
		for _, value := range fields[b.Field] {
			if !holds(b, value) {
				return fmt.Sprintf("the field %q is %.100q, and must be %s", b.Field, value, describeBound(b))
			}
		}
	}
	return ""
}

func holds(b record.Bound, value string) bool {
	if b.Min == "" {
		return isFree(b) || slices.ContainsFunc(b.OneOf, func(pattern string) bool { return matchStars(pattern, value, isWordByte) })
	}
	number, least, most := decimal(value), decimal(b.Min), decimal(b.Max)
	return number != nil && least != nil && number.Cmp(least) >= 0 && (b.Max == "" || most != nil && number.Cmp(most) <= 0)
}

// isWordByte leaves out all that could end one address or path and begin another.
func isWordByte(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.IndexByte("._+-", c) >= 0
}

// decimal returns nil for an exponent or a leading zero, which not every server reads alike.
func decimal(text string) *big.Rat {
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	if len(text) > 40 || whole == "" || len(whole) > 1 && whole[0] == '0' || strings.Trim(whole+fraction, "0123456789") != "" {
		return nil
	}
	number, _ := new(big.Rat).SetString(text)
	return number
}

func priceOf(l record.Limit, fields map[string][]string) (price money.Micros, why string) {
	if l.Price == nil {
		return 0, ""
	}
	if l.PriceField == "" {
		return *l.Price, ""
	}
	units, values := new(big.Rat), fields[l.PriceField]
	if len(values) == 0 || slices.ContainsFunc(values, func(value string) bool { n := decimal(value); return n == nil || n.Sign() < 0 }) {
		return 0, fmt.Sprintf("the field %q sets the price, so it must be a plain number from 0 up", l.PriceField)
	}
	for _, value := range values {
		units.Add(units, decimal(value))
	}
	units.Mul(units, big.NewRat(int64(*l.Price), 1))
	micros, rest := new(big.Int).QuoRem(units.Num(), units.Denom(), new(big.Int))
	if micros.Add(micros, big.NewInt(int64(rest.Sign()))).Cmp(big.NewInt(int64(money.Max))) > 0 {
		return 0, fmt.Sprintf("the field %q puts the price above %s", l.PriceField, money.Max)
	}
	return money.Micros(micros.Int64()), ""
}
