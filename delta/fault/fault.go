// Package fault sorts errors into the kinds that callers act on: a mount turns
// them into errnos, the command line into exit codes.
package fault

import "fmt"

// Kind is a class of error. Test for one with errors.Is.
type Kind string

// The kinds of error.
const (
	NotFound    Kind = "not found"              // truly absent, never merely unreachable
	Exists      Kind = "already exists"         // a create lost to an existing object
	Corrupt     Kind = "damaged"                // stored bytes break their format
	Unsupported Kind = "unsupported"            // valid, but needs a feature deltafs lacks
	Vacuumed    Kind = "vacuumed"               // the log names a file that is gone
	Rejected    Kind = "rejected"               // the input doesn't fit; nothing changed
	Conflict    Kind = "conflict"               // a concurrent commit invalidated this one
	TooLarge    Kind = "too large"              // past a stated limit
	Unavailable Kind = "storage unavailable"    // may work if tried later
	Denied      Kind = "access denied"          // by the store or by deltafs's own guards
	Unknown     Kind = "commit outcome unknown" // a commit may or may not have landed
	Usage       Kind = "bad usage"              // the request itself is malformed
)

func (k Kind) Error() string { return string(k) }

type kinded struct {
	kind Kind
	err  error
}

func (e *kinded) Error() string   { return e.err.Error() }
func (e *kinded) Unwrap() []error { return []error{e.kind, e.err} }

// New is fmt.Errorf for an error of the given kind. With errors.As, the
// outermost kind wins over any that a %w argument carries.
func New(kind Kind, format string, args ...any) error {
	return &kinded{kind, fmt.Errorf(format, args...)}
}

// Recover, when deferred, turns a panic while parsing what into a Corrupt error.
func Recover(err *error, what string) {
	if p := recover(); p != nil {
		*err = New(Corrupt, "%s is damaged: %v", what, p)
	}
}
