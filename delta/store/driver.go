package store

import (
	"context"
	"errors"

	"gocloud.dev/blob/driver"
	"gocloud.dev/gcerrors"

	"deltafs/delta/fault"
)

// A Driver is a blob driver that can also delete in batches. Its errors carry a
// kind from package fault. Keys reach the backend as they are, unescaped.
//
// ListPaged offers a *ListHints to BeforeList, and listed objects and readers
// may offer a *Details.
type Driver interface {
	driver.Bucket
	// DeleteAll removes the keys. An absent one is no error.
	DeleteAll(ctx context.Context, keys []string) error
}

// ListHints lets a driver list less. It may ignore them.
type ListHints struct {
	After     string // only keys above this are wanted
	NamesOnly bool   // sizes and times aren't wanted
}

// HintsOf returns the hints that come with a listing.
func HintsOf(opts *driver.ListOptions) (hints ListHints, err error) {
	if opts.BeforeList != nil {
		err = opts.BeforeList(Offer(&hints))
	}
	return hints, err
}

// Details is what a listing knows of an object beyond blob's fields.
type Details struct {
	ETag string
	Link bool
}

// Offer returns a blob "as" function that hands out value to those who ask for a *T.
func Offer[T any](value *T) func(any) bool {
	return func(target any) bool {
		p, ok := target.(**T)
		if ok {
			*p = value
		}
		return ok
	}
}

var drivers = map[string]func(context.Context, *Location) (Driver, error){}

// Register, called from an init function, makes Open accept a scheme. The driver
// serves the location's whole bucket. It fills in the Account and Endpoint that
// it takes from the environment.
func Register(scheme string, open func(context.Context, *Location) (Driver, error)) {
	drivers[scheme] = open
}

// BaseDriver holds the methods that all drivers share. Embed it.
type BaseDriver struct{}

// ErrorCode maps an error's kind to blob's code.
func (BaseDriver) ErrorCode(err error) gcerrors.ErrorCode {
	switch {
	case errors.Is(err, fault.NotFound):
		return gcerrors.NotFound
	case errors.Is(err, fault.Exists):
		return gcerrors.FailedPrecondition
	case errors.Is(err, fault.Denied):
		return gcerrors.PermissionDenied
	}
	return gcerrors.Unknown
}

// ErrorAs hands the driver's own error, without blob's wrapping, to an *error.
func (BaseDriver) ErrorAs(err error, target any) bool {
	p, ok := target.(*error)
	if ok {
		*p = err
	}
	return ok
}

// As offers nothing.
func (BaseDriver) As(any) bool { return false }

// Copy is unsupported: no table operation copies objects.
func (BaseDriver) Copy(context.Context, string, string, *driver.CopyOptions) error {
	return errors.ErrUnsupported
}

// SignedURL is unsupported, so that there is never such a secret to leak.
func (BaseDriver) SignedURL(context.Context, string, *driver.SignedURLOptions) (string, error) {
	return "", errors.ErrUnsupported
}
