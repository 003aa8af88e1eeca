package exchangers

import (
	"errors"
	"strings"
	"time"
)

// Failure is the class of an [Error], and decides what the gateway does next.
type Failure uint8

const (
	// Passing may succeed if tried again: the provider is down, slow or confused.
	Passing Failure = iota
	// Throttled means that the provider asked for a pause.
	Throttled
	// Permanent needs someone to change the configuration or the provider.
	Permanent
	// SubjectRejected means that no token will come from this subjectToken again.
	SubjectRejected
	// InteractionRequired can be mended only by the user, with [Error.Claims].
	InteractionRequired
)

// Error is a failed mint. Callers and logs see all of it, so it never holds
// free text from the provider, which may echo what it was sent.
type Error struct {
	Failure Failure
	// Step names the request that failed, in a flow that has several.
	Step string
	// Problem says what happened, as in "the provider answered 401 invalid_client".
	Problem string
	// Status is the HTTP status with which the provider refused, if it did.
	Status int
	// Hint says what usually mends it.
	Hint string
	// RetryAfter is the pause that the provider asked for.
	RetryAfter time.Duration
	// Claims is the challenge that goes with InteractionRequired, as JSON.
	Claims string
}

func (e *Error) Error() string {
	return strings.TrimPrefix(e.Step+": "+e.Problem, ": ")
}

// InStep names the step in which an [*Error] arose, and returns any other error as it is.
func InStep(step string, err error) error {
	failure, ok := errors.AsType[*Error](err)
	if !ok {
		return err
	}
	named := *failure // a copy, since callers who shared a mint share its error
	named.Step = step
	return &named
}
