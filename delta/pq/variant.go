package pq

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go/format"
	"github.com/parquet-go/parquet-go/variant"

	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// A shredded variant spreads a value over a tree of groups, each with a binary
// `value`, a `typed_value` or both. Reassembly keeps the row's metadata, which
// names every field, so the binary parts are copied as they are.

var errVariant = errors.New("a shredded variant is damaged")

// cursor walks the entries of one stored leaf in a batch.
type cursor struct {
	chunk       *chunkReader
	entry, slot int
}

func (c *cursor) def() uint8 { return c.chunk.def[c.entry] }

// next moves past an entry and returns the slot of its value, or -1.
func (c *cursor) next() int {
	c.entry++
	if c.chunk.def[c.entry-1] < c.chunk.node.def {
		return -1
	}
	c.slot++
	return c.slot - 1
}

// shred is one group of the tree.
type shred struct {
	name  string
	value *cursor // nil if the group has no `value`

	typed   *node     // nil if it has no `typed_value`
	cursors []*cursor // every leaf under typed
	members []*shred  // an object's fields in order of name, or an array's element
	scalar  scalarFunc
}

type variantAssembler struct {
	metadata *cursor
	root     *shred
	cursors  []*cursor
	out      column.Values

	rawNames string // the metadata that names and ids come from
	names    []string
	ids      map[string]int
	body     []byte
}

func newVariantAssembler(r *groupReader, n *node) (a *variantAssembler, err error) {
	a = new(variantAssembler)
	a.metadata = a.open(r, n.child("metadata"))
	a.root, err = a.plan(r, n)
	return a, err
}

func (a *variantAssembler) open(r *groupReader, n *node) *cursor {
	a.cursors = append(a.cursors, &cursor{chunk: r.open(n, false)})
	return a.cursors[len(a.cursors)-1]
}

func (a *variantAssembler) plan(r *groupReader, group *node) (*shred, error) {
	s := &shred{name: group.element.Name, typed: group.child("typed_value")}
	value := group.child("value")
	if group.kind != schema.Struct || value != nil && (!value.isLeaf() || value.element.Type.V != format.ByteArray) ||
		s.typed != nil && (s.typed.leaf < 0 || s.typed.kind == schema.Map) {
		return nil, r.damaged(group, errVariant)
	}
	if value != nil {
		s.value = a.open(r, value)
	}
	if s.typed == nil {
		return s, nil
	}
	first := len(a.cursors)
	if s.typed.isLeaf() {
		if s.scalar = scalarEncoder(s.typed); s.scalar == nil {
			return nil, fault.New(fault.Unsupported, "variant column %q is shredded as a type that variants lack", s.typed.path())
		}
		a.open(r, s.typed)
	}
	for _, child := range s.typed.children {
		member, err := a.plan(r, child)
		if err != nil {
			return nil, err
		}
		s.members = append(s.members, member)
	}
	slices.SortFunc(s.members, func(a, b *shred) int { return strings.Compare(a.name, b.name) })
	s.cursors = slices.Clone(a.cursors[first:])
	return s, nil
}

// assemble returns the value of each variant in the batch that isn't null.
func (a *variantAssembler) assemble() (column.Values, error) {
	for _, c := range a.cursors {
		c.entry, c.slot = 0, 0
		if err := c.chunk.flatten(); err != nil {
			return a.out, err
		}
	}
	empty(&a.out)
	for range a.metadata.chunk.def {
		slot := a.metadata.next()
		if slot < 0 {
			skip(a.cursors[1:])
			continue
		}
		if err := a.useNames(a.metadata.chunk.values.Bytes(slot)); err != nil {
			return a.out, err
		}
		if err := a.appendOrNull(a.root); err != nil {
			return a.out, err
		}
		if len(a.out.Data) > maxBatchBytes {
			return a.out, errBatchTooLarge
		}
		a.out.Off = append(a.out.Off, uint32(len(a.out.Data)))
	}
	return only(&a.out, schema.Bytes), nil
}

func skip(cursors []*cursor) {
	for _, c := range cursors {
		c.next()
	}
}

func (a *variantAssembler) useNames(metadata []byte) error {
	if a.ids != nil && string(metadata) == a.rawNames {
		return nil
	}
	decoded, err := variant.DecodeMetadata(metadata)
	if err != nil {
		return err
	}
	a.rawNames, a.names, a.ids = string(metadata), decoded.Strings, make(map[string]int, len(decoded.Strings))
	for id, name := range a.names {
		a.ids[name] = id
	}
	return nil
}

func (a *variantAssembler) appendOrNull(s *shred) error {
	before := len(a.out.Data)
	err := a.append(s)
	if len(a.out.Data) == before {
		a.out.Data = append(a.out.Data, 0)
	}
	return err
}

// append adds the group's next value to out.Data, or nothing if it is missing.
func (a *variantAssembler) append(s *shred) error {
	var encoded []byte
	if s.value != nil {
		if slot := s.value.next(); slot >= 0 {
			encoded = s.value.chunk.values.Bytes(slot)
		}
	}
	switch {
	case s.typed == nil || s.cursors[0].def() < s.typed.def:
		skip(s.cursors)
		a.out.Data = append(a.out.Data, encoded...)
	case s.typed.kind == schema.Struct:
		return a.appendObject(s, encoded)
	case encoded != nil:
		return errVariant
	case s.typed.kind == schema.Array:
		return a.appendArray(s)
	default:
		a.out.Data = s.scalar(a.out.Data, &s.cursors[0].chunk.values, s.cursors[0].next())
	}
	return nil
}

// member is an element or a field whose value starts in out.Data.
type member struct{ id, from int }

func (a *variantAssembler) appendArray(s *shred) error {
	start, first := len(a.out.Data), s.cursors[0]
	var members []member
	if first.def() == s.typed.def {
		skip(s.cursors)
		a.wrap(variant.BasicArray, start, nil)
		return nil
	}
	for more := true; more; more = first.entry < len(first.chunk.rep) && first.chunk.rep[first.entry] > s.typed.rep {
		from := len(a.out.Data)
		if err := a.appendOrNull(s.members[0]); err != nil {
			return err
		}
		members = append(members, member{0, from})
	}
	a.wrap(variant.BasicArray, start, members)
	return nil
}

// appendObject merges the shredded fields with those of rest, a binary object or nil.
func (a *variantAssembler) appendObject(s *shred, rest []byte) error {
	start := len(a.out.Data)
	var members []member
	for _, field := range s.members {
		from := len(a.out.Data)
		if err := a.append(field); err != nil {
			return err
		}
		if id, named := a.ids[field.name]; len(a.out.Data) > from && named {
			members = append(members, member{id, from})
		} else if len(a.out.Data) > from {
			return errVariant
		}
	}
	if rest != nil {
		others, data, err := splitObject(rest)
		if err != nil {
			return err
		}
		for _, m := range others {
			if _, shredded := slices.BinarySearchFunc(s.members, a.names[m.id], func(s *shred, name string) int {
				return strings.Compare(s.name, name)
			}); shredded {
				return errVariant
			}
			members = append(members, member{m.id, len(a.out.Data) + m.from})
		}
		a.out.Data = append(a.out.Data, data...)
		slices.SortFunc(members, func(x, y member) int { return strings.Compare(a.names[x.id], a.names[y.id]) })
	}
	a.wrap(variant.BasicObject, start, members)
	return nil
}

// wrap replaces out.Data from start by an array or object of the members in it.
func (a *variantAssembler) wrap(kind variant.BasicType, start int, members []member) {
	a.body = append(a.body[:0], a.out.Data[start:]...)
	var highestID int
	for _, m := range members {
		highestID = max(highestID, m.id)
	}
	offsetSize, idSize, countSize, large := numberSize(len(a.body)), numberSize(highestID), 1, 0
	if len(members) > 0xff {
		countSize, large = 4, 1
	}
	header := large<<2 | (offsetSize - 1)
	if kind == variant.BasicObject {
		header = large<<4 | (idSize-1)<<2 | (offsetSize - 1)
	}
	out := appendNumber(append(a.out.Data[:start], byte(header<<2)|byte(kind)), len(members), countSize)
	if kind == variant.BasicObject {
		for _, m := range members {
			out = appendNumber(out, m.id, idSize)
		}
	}
	for _, m := range members {
		out = appendNumber(out, m.from-start, offsetSize)
	}
	a.out.Data = append(appendNumber(out, len(a.body), offsetSize), a.body...)
}

func numberSize(n int) int {
	size := 1
	for n>>(8*size) > 0 {
		size++
	}
	return size
}

func appendNumber(dst []byte, n, size int) []byte {
	return binary.LittleEndian.AppendUint32(dst, uint32(n))[:len(dst)+size]
}

// splitObject returns where each field of a binary object starts in its data.
func splitObject(object []byte) (members []member, data []byte, err error) {
	r := thriftReader{data: object}
	number := func(size byte) int {
		var n [4]byte
		copy(n[:], r.take(uint64(size)))
		return int(binary.LittleEndian.Uint32(n[:]))
	}
	header := r.byte()
	count := number(1 + 3*(header>>6&1))
	if variant.BasicType(header&3) != variant.BasicObject || count > len(r.rest()) {
		return nil, nil, errVariant
	}
	members = make([]member, count)
	for i := range members {
		members[i].id = number(header>>4&3 + 1)
	}
	for i := range members {
		members[i].from = number(header>>2&3 + 1)
	}
	data = r.take(uint64(number(header>>2&3 + 1)))
	if r.failed || slices.ContainsFunc(members, func(m member) bool { return m.from >= len(data) }) {
		return nil, nil, errVariant
	}
	return members, data, nil
}
