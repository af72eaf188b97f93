// Package money holds amounts of US dollars as integers.
package money

import (
	"fmt"
	"math/big"
	"strings"
)

// Micros is an amount in millionths of a dollar. In JSON it is a number of dollars.
type Micros int64

// Dollar is one US dollar.
const Dollar Micros = 1_000_000

// Max is the largest amount that Parse accepts. Sums of such amounts stay far from overflow.
const Max = 1_000_000_000 * Dollar

// Parse reads a decimal number of dollars, such as "5", "0.25" or "$20".
func Parse(text string) (Micros, error) {
	digits := strings.TrimPrefix(strings.TrimSpace(text), "$")
	dollars, ok := new(big.Rat), false
	if len(digits) < 40 && strings.Trim(digits, "0123456789.") == "" {
		_, ok = dollars.SetString(digits)
	}
	if !ok {
		return 0, fmt.Errorf("%q is not an amount of dollars: write digits with an optional point, such as 5 or 0.25", text)
	}
	micros := dollars.Mul(dollars, big.NewRat(int64(Dollar), 1))
	if !micros.IsInt() {
		return 0, fmt.Errorf("%q is finer than a millionth of a dollar: use at most six decimals", text)
	}
	if micros.Num().Cmp(big.NewInt(int64(Max))) > 0 {
		return 0, fmt.Errorf("%q is more than the largest amount, %s", text, Max)
	}
	return Micros(micros.Num().Int64()), nil
}

// String shows the exact amount with at least two decimals, such as "$5.00" or "$0.0042".
func (m Micros) String() string {
	sign := ""
	if m < 0 {
		sign, m = "-", -m
	}
	return fmt.Sprintf("%s$%d.%02d%s", sign, m/Dollar, m%Dollar/10_000,
		strings.TrimRight(fmt.Sprintf("%04d", m%10_000), "0"))
}

// Number is String with no dollar sign.
func (m Micros) Number() string { return strings.Replace(m.String(), "$", "", 1) }

// MarshalJSON writes the exact number of dollars.
func (m Micros) MarshalJSON() ([]byte, error) { return []byte(m.Number()), nil }

// UnmarshalJSON reads what MarshalJSON wrote. It refuses a negative amount.
func (m *Micros) UnmarshalJSON(data []byte) (err error) {
	*m, err = Parse(string(data))
	return err
}
