package gates

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"sbx/internal/config"
	"sbx/internal/render"
)

// Reading returns the one number on the last line of a measure's output. Words and a unit may stand beside it.
func Reading(output string) (float64, error) {
	output = strings.TrimSpace(output)
	line := output[strings.LastIndexByte(output, '\n')+1:]
	var numbers []float64
	for word := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(" \t\r=:", r) }) {
		// A unit that is joined on may change from run to run, as from ms to s, so only a percent sign may be.
		if number, err := strconv.ParseFloat(strings.TrimSuffix(word, "%"), 64); err == nil && !math.IsNaN(number) && !math.IsInf(number, 0) {
			numbers = append(numbers, number)
		}
	}
	if len(numbers) != 1 {
		return 0, errors.New("its last line must hold exactly one plain number, and is " + strconv.Quote(render.Line(line, 100)))
	}
	return numbers[0], nil
}

// Moved judges two readings. A change must do better than the old one less the tolerance; a refactor may also equal that.
func Moved(m config.Measure, before, after float64, refactor bool) (holds bool, words string) {
	gain := after - before
	if m.Direction == config.Down {
		gain = -gain
	}
	slack := gain + m.Tolerance
	if math.Abs(slack) <= 1e-12*max(math.Abs(before), math.Abs(after)) { // decimal fractions are not exact
		slack = 0
	}
	number := func(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }
	return slack > 0 || refactor && slack == 0,
		fmt.Sprintf("from %s to %s, where %s is better and the tolerance is %s", number(before), number(after), m.Direction, number(m.Tolerance))
}
