package delta

import (
	"bytes"
	"hash/maphash"
	"net/url"
	"strings"

	"deltafs/delta/dv"
	"deltafs/delta/store"
)

// File is a live file of a snapshot, which has its other details: see
// Snapshot.Add and Snapshot.Stats.
type File struct {
	URI       store.URI
	Size      int64
	ModTime   int64 // milliseconds since 1970
	Partition *Partition
	DV        *dv.Descriptor // nil if no row is deleted

	segment *segment
	row     int32
}

// FileID identifies a logical file, however the log spells its path.
type FileID struct {
	Path string // decoded
	DV   string
}

// ID identifies f among the files of all versions.
func (f File) ID() FileID { return fileID(f.URI, f.DV) }

func fileID(uri store.URI, deleted *dv.Descriptor) FileID {
	return FileID{canonicalPath(string(uri)), deleted.ID()}
}

// canonicalPath decodes a path, and spells /x, file:/x and file:///x alike.
// Like Spark, it never equates a relative path with an absolute one.
func canonicalPath(uri string) string {
	if strings.HasPrefix(uri, "file:/") {
		uri = "/" + strings.TrimLeft(uri[len("file:"):], "/")
	}
	if strings.IndexByte(uri, '%') >= 0 {
		if decoded, err := url.PathUnescape(uri); err == nil {
			return decoded
		}
	}
	return uri
}

var hashSeed = maphash.MakeSeed()

func (id FileID) hash() uint32 { return withDV(maphash.String(hashSeed, id.Path), id.DV) }

// hash is that of the action's FileID, which for most paths needs no copy.
func (f *fileAction) hash() uint32 {
	if bytes.IndexByte(f.path, '%') >= 0 || bytes.HasPrefix(f.path, []byte("file:")) {
		return fileID(store.URI(f.path), f.dv).hash()
	}
	return withDV(maphash.Bytes(hashSeed, f.path), f.dv.ID())
}

func withDV(hash uint64, dvID string) uint32 {
	if dvID != "" {
		hash ^= maphash.String(hashSeed, dvID)
	}
	return uint32(hash)
}
