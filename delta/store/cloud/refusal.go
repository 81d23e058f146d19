package cloud

import (
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"regexp"

	"deltafs/delta/fault"
)

// refused is an error reply.
type refused struct {
	status int
	code   string // the service's name for the error, if any
}

var codePattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9.]{0,63}$`)

func (r refused) Error() string {
	if codePattern.MatchString(r.code) {
		return fmt.Sprintf("HTTP %d %s", r.status, r.code)
	}
	return fmt.Sprintf("HTTP %d %s", r.status, http.StatusText(r.status))
}

// classify gives r the kind that its status has in every service. A 404 alone
// doesn't show that an object is absent: it may be about the bucket, or come
// from a server that isn't the store.
func (r refused) classify() error {
	switch {
	case r.status == http.StatusUnauthorized || r.status == http.StatusForbidden:
		return fault.New(fault.Denied, "%w; check the credentials and their permissions", r)
	case r.status == http.StatusNotFound:
		return fault.New(fault.Unavailable, "%w; check the bucket's name and the endpoint", r)
	case r.status == http.StatusPreconditionFailed:
		return fault.New(fault.Exists, "it already exists (%w)", r)
	case r.status == http.StatusRequestedRangeNotSatisfiable:
		return fault.New(fault.Corrupt, "it is shorter than the log says (%w)", r)
	case r.status == http.StatusNotImplemented:
		return fault.New(fault.Unsupported, "the store lacks a feature that this needs, such as conditional writes (%w)", r)
	case r.status == http.StatusRequestTimeout || r.status == http.StatusTooManyRequests || r.status >= 500:
		return transient{error: r}
	}
	return fault.New(fault.Unavailable, "%w", r)
}

func (r refused) absent() error { return fault.New(fault.NotFound, "no such object (%w)", r) }

// refusalIn returns the error reply behind err, or the zero value.
func refusalIn(err error) refused {
	r, _ := errors.AsType[refused](err)
	return r
}

// xmlCode returns the code in an error document of S3's or Azure's.
func xmlCode(body []byte) string {
	var reply struct{ Code string }
	_ = xml.Unmarshal(body, &reply) // without a code, the status decides
	return reply.Code
}

// errMalformed is a successful reply that isn't what the protocol calls for.
var errMalformed error = transient{error: errors.New("the reply isn't that of an object store; check the endpoint")}

// errNoCredentials leaves out the provider's message, and says how to see it.
func errNoCredentials(cloud, variables, diagnose string) error {
	return fault.New(fault.Denied, "found no usable %s credentials; set %s, run `%s` to see why sign-in fails, "+
		"or add ?anonymous=true for public data", cloud, variables, diagnose)
}
