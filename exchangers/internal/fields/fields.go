// Package fields helps an exchanger to judge its configuration.
package fields

import (
	"errors"

	"github.com/leasegate/leasegate/exchangers"
)

// Fault returns the error that is reported at one field's line.
func Fault(field, problem string) error {
	return &exchangers.FieldError{Field: field, Problem: problem}
}

// Faults gathers all that is wrong with a configuration. A nil item is no fault.
type Faults []error

// Add notes a fault in one field.
func (f *Faults) Add(field, problem string) { *f = append(*f, Fault(field, problem)) }

// Err joins the faults, and is nil when there are none.
func (f Faults) Err() error { return errors.Join(f...) }

// Count returns how many of some alternative settings are given.
func Count(given ...bool) (n int) {
	for _, is := range given {
		if is {
			n++
		}
	}
	return n
}
