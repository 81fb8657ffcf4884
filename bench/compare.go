package main

import (
	"fmt"
	"slices"
	"time"
)

// A contender is one way of doing the work that is measured.
type contender struct {
	name string
	run  func() float64
}

// A sampler is a contender that gives several figures at once.
type sampler struct {
	name string
	run  func() []float64
}

// compare calls compareEach for contenders, which give one figure each.
func compare(unit string, rounds int, contenders ...contender) {
	var samplers []sampler
	for _, c := range contenders {
		samplers = append(samplers, sampler{c.name, func() []float64 { return []float64{c.run()} }})
	}
	compareEach([]string{unit}, rounds, samplers...)
}

// compareEach takes turns between the samplers, so that drift touches all alike,
// and prints the medians of each figure.
func compareEach(units []string, rounds int, samplers ...sampler) {
	results := make([][][]float64, len(samplers))
	for range rounds {
		for i, t := range samplers {
			results[i] = append(results[i], t.run())
		}
	}
	for figure, unit := range units {
		var rows []row
		for i, t := range samplers {
			r := row{name: t.name}
			for _, figures := range results[i] {
				r.samples = append(r.samples, figures[figure])
			}
			rows = append(rows, r)
		}
		printRows(unit, rows)
	}
}

// A row holds the samples of one figure, for one contender.
type row struct {
	name    string
	samples []float64
}

// quartile returns the given quartile of the samples. The second is the median.
func (r row) quartile(quarters int) float64 {
	return slices.Sorted(slices.Values(r.samples))[len(r.samples)*quarters/4]
}

// printRows prints each median, the range of the middle half, and the ratio to the first row.
func printRows(unit string, rows []row) {
	for i, r := range rows {
		fmt.Printf("  %-20s %9.2f %s (%.2f to %.2f)", r.name, r.quartile(2), unit, r.quartile(1), r.quartile(3))
		if i > 0 {
			fmt.Printf("   %s is %.2f × this", rows[0].name, rows[0].quartile(2)/r.quartile(2))
		}
		fmt.Println()
	}
}

func milliseconds(do func()) float64 {
	began := time.Now()
	do()
	return time.Since(began).Seconds() * 1000
}
