// Package dv reads and writes deletion vectors: the bitmaps of row positions
// that a Delta table has deleted from a data file without rewriting it.
package dv

import (
	"path"
	"strconv"
	"uuid"

	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// The places that a vector may be stored, as Descriptor.StorageType spells them.
const (
	Inline   = "i" // in the log itself
	Relative = "u" // in a file under the table's root, named by a UUID
	Absolute = "p" // in a file named by its URI
)

// encodedUUID is the length of a UUID in Z85.
const encodedUUID = 20

// Descriptor is how the log refers to a deletion vector.
type Descriptor struct {
	StorageType    string `json:"storageType"`
	PathOrInlineDV string `json:"pathOrInlineDv"`
	Offset         *int32 `json:"offset,omitempty"`
	SizeInBytes    int32  `json:"sizeInBytes"`
	Cardinality    int64  `json:"cardinality"`
}

// ID tells apart the vectors of one data file. It is empty for a nil descriptor.
func (d *Descriptor) ID() string {
	switch {
	case d == nil:
		return ""
	case d.Offset == nil:
		return d.StorageType + d.PathOrInlineDV
	default:
		return d.StorageType + d.PathOrInlineDV + "@" + strconv.Itoa(int(*d.Offset))
	}
}

// URI names the file that holds the vector, which others may share.
// It is empty for an inline vector and for a nil descriptor.
func (d *Descriptor) URI() (store.URI, error) {
	if d == nil {
		return "", nil
	}
	switch d.StorageType {
	case Inline:
		return "", nil
	case Absolute:
		return store.URI(d.PathOrInlineDV), nil
	case Relative:
		split := len(d.PathOrInlineDV) - encodedUUID
		if split < 0 {
			return "", fault.New(fault.Corrupt, "deletion vector %q is too short to name a file", d.PathOrInlineDV)
		}
		id, err := decodeZ85(d.PathOrInlineDV[split:])
		if err != nil {
			return "", fault.New(fault.Corrupt, "deletion vector %q names no file: %w", d.PathOrInlineDV, err)
		}
		return store.URIOf(store.Key(path.Join(d.PathOrInlineDV[:split], fileName(uuid.UUID(id))))), nil
	default:
		return "", fault.New(fault.Unsupported, "deletion vector has the unknown storage type %q", d.StorageType)
	}
}

func fileName(id uuid.UUID) string { return "deletion_vector_" + id.String() + ".bin" }
