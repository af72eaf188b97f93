package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A trial is one row: something to measure, with what must be true before.
type trial struct {
	name    string
	prepare func() error // may be nil
	measure func() (float64, error)
}

// timed measures how many milliseconds do takes.
func timed(do func() error) func() (float64, error) {
	return func() (float64, error) {
		began := time.Now()
		err := do()
		return time.Since(began).Seconds() * 1000, err
	}
}

// A table's trials take turns, so that a slow moment of the machine falls on all alike.
type table struct {
	title  string
	rounds int // after one that does not count
	trials []trial
}

func printTables(tables ...table) error {
	for _, t := range tables {
		if err := t.print(); err != nil {
			return fmt.Errorf("%s: %w", t.title, err)
		}
	}
	return nil
}

// measure returns the figures of each trial that count, by round.
func (t table) measure() ([][]float64, error) {
	figures := make([][]float64, len(t.trials))
	for range 1 + t.rounds {
		for i, trial := range t.trials {
			if trial.prepare != nil {
				if err := trial.prepare(); err != nil {
					return nil, fmt.Errorf("prepare %s: %w", trial.name, err)
				}
			}
			time.Sleep(50 * time.Millisecond) // the kernel is still clearing up after the last one
			figure, err := trial.measure()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", trial.name, err)
			}
			figures[i] = append(figures[i], figure)
		}
	}
	for i := range figures {
		figures[i] = figures[i][1:]
	}
	return figures, nil
}

func (t table) print() error {
	figures, err := t.measure()
	if err != nil {
		return err
	}
	fmt.Printf("| %s | Median of %d | Range |\n|---|--:|--:|\n", t.title, t.rounds)
	for i, trial := range t.trials {
		fmt.Println(row(trial.name, figures[i]))
	}
	fmt.Println()
	return nil
}

// printAgainstFirst adds by how much each trial exceeds the first in the same round, which a drift of the machine leaves alone.
func (t table) printAgainstFirst() error {
	figures, err := t.measure()
	if err != nil {
		return fmt.Errorf("%s: %w", t.title, err)
	}
	fmt.Printf("| %s | Median of %d | Range | Added |\n|---|--:|--:|--:|\n%s |\n", t.title, t.rounds, row(t.trials[0].name, figures[0]))
	for i := 1; i < len(figures); i++ {
		added := make([]float64, t.rounds)
		for round := range added {
			added[round] = figures[i][round]/figures[0][round] - 1
		}
		fmt.Printf("%s %+.1f%% |\n", row(t.trials[i].name, figures[i]), 100*median(added))
	}
	fmt.Println()
	return nil
}

func row(name string, figures []float64) string {
	return fmt.Sprintf("| %s | %s | %s to %s |", name, brief(median(figures)), brief(slices.Min(figures)), brief(slices.Max(figures)))
}

func median[T cmp.Ordered](figures []T) T {
	return slices.Sorted(slices.Values(figures))[len(figures)/2]
}

func brief(figure float64) string {
	if figure < 100 {
		return fmt.Sprintf("%.1f", figure)
	}
	return fmt.Sprintf("%.0f", figure)
}
