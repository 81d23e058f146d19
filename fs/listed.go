package fs

import (
	"context"
	"maps"
	"slices"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// listedHandle is an open writable directory, with the entries it had when opened.
type listedHandle struct {
	entries []fuse.DirEntry
	next    int
}

var _ interface {
	gofs.FileReaddirenter
	gofs.FileSeekdirer
	gofs.FileFsyncdirer
} = (*listedHandle)(nil)

// listedDir opens a directory of these names, each with its type.
func listedDir(modes map[string]uint32) *listedHandle {
	h := &listedHandle{}
	for i, name := range slices.Sorted(maps.Keys(modes)) {
		h.entries = append(h.entries, fuse.DirEntry{Name: name, Mode: modes[name], Off: uint64(i + 1)})
	}
	return h
}

func (h *listedHandle) Readdirent(context.Context) (*fuse.DirEntry, syscall.Errno) {
	if h.next >= len(h.entries) {
		return nil, 0
	}
	h.next++
	return &h.entries[h.next-1], 0
}

func (h *listedHandle) Seekdir(_ context.Context, offset uint64) syscall.Errno {
	h.next = int(min(offset, uint64(len(h.entries))))
	return 0
}

// Fsyncdir has nothing to do: what was acknowledged here is in the table's log.
func (*listedHandle) Fsyncdir(context.Context, uint32) syscall.Errno { return 0 }
