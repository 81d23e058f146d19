package fs

import (
	"context"
	"errors"
	"syscall"

	"deltafs/delta/fault"
)

// errnos is the one place where a kind of error becomes an errno.
var errnos = map[fault.Kind]syscall.Errno{
	fault.NotFound:    syscall.ENOENT,
	fault.Exists:      syscall.EEXIST,
	fault.Corrupt:     syscall.EIO,
	fault.Unsupported: syscall.EOPNOTSUPP,
	fault.Vacuumed:    syscall.ENODATA,
	fault.Rejected:    syscall.EBADMSG, // mv misreads EINVAL from rename
	fault.Conflict:    syscall.EBUSY,
	fault.TooLarge:    syscall.EFBIG,
	fault.Unavailable: syscall.EIO, // programs spin on EAGAIN
	fault.Denied:      syscall.EACCES,
	fault.Unknown:     syscall.EIO,
	fault.Usage:       syscall.EINVAL,
}

// errno returns what the kernel is told about err. A bare syscall.Errno stands
// for itself.
func errno(err error) syscall.Errno {
	if err == nil {
		return 0
	}
	kind, _ := errors.AsType[fault.Kind](err)
	if kind != fault.Unknown && errors.Is(err, context.Canceled) {
		return syscall.EINTR
	}
	if code, ok := errnos[kind]; ok {
		return code
	}
	if code, ok := errors.AsType[syscall.Errno](err); ok {
		return code
	}
	return syscall.EIO
}

// needsExplaining is false for a bare errno, which says all there is to say,
// and for an interrupted call.
func needsExplaining(err error) bool {
	_, bare := err.(syscall.Errno) //nolint:errorlint // a wrapped errno has a story to tell
	return err != nil && !bare && errno(err) != syscall.EINTR
}
