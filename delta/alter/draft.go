package alter

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"uuid"

	"deltafs/delta"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// A draft is a table's definition while it is being changed. Every change ends
// in settle, which derives what follows from it and checks the whole.
type draft struct {
	before *delta.Definition // nil for a new table

	protocol   delta.Protocol
	schema     *schema.Schema
	partitions []string
	config     map[string]string
	adopted    bool // the names in existing files have become physical names

	// What the changes asked of the protocol outright.
	features             []string
	minReader, minWriter int
}

func draftOf(s *delta.Snapshot) *draft {
	d := &draft{
		before: s.Definition, protocol: s.Protocol, schema: s.Schema,
		partitions: slices.Clone(s.PartitionColumns), config: map[string]string{},
	}
	maps.Copy(d.config, s.Metadata.Configuration)
	return d
}

func (d *draft) mapped() bool {
	return slices.Contains([]string{"name", "id"}, strings.ToLower(d.config[keyMappingMode]))
}

func (d *draft) settle() error {
	if err := d.mapColumns(); err != nil {
		return err
	}
	if err := d.validate(); err != nil {
		return err
	}
	if err := d.upgradeProtocol(); err != nil {
		return err
	}
	if isTrue(d.config, keyRowTracking) && d.config[keyRowIDColumn] == "" {
		d.config[keyRowIDColumn] = "_row-id-col-" + uuid.NewV4().String()
		d.config[keyRowVersion] = "_row-commit-version-col-" + uuid.NewV4().String()
	}
	return nil
}

// metadata returns base with the draft's schema, partitioning and properties.
func (d *draft) metadata(base delta.Metadata) delta.Metadata {
	base.SchemaString, base.PartitionColumns, base.Configuration = d.schema.JSON(), d.partitions, d.config
	return base
}

// apply settles the draft and puts what it changed in txn.
func (d *draft) apply(txn *delta.Txn) error {
	if err := d.settle(); err != nil {
		return err
	}
	old := d.before
	if !d.protocol.Equal(old.Protocol) {
		if err := txn.SetProtocol(d.protocol); err != nil {
			return err
		}
	}
	if d.schema.JSON() == old.Schema.JSON() && slices.Equal(d.partitions, old.PartitionColumns) && maps.Equal(d.config, old.Metadata.Configuration) {
		return nil
	}
	if err := txn.SetMetadata(d.metadata(old.Metadata)); err != nil {
		return err
	}
	return checkClustering(txn.Snapshot, txn.Target())
}

// mapColumns gives each new field of a mapped table its id and physical name.
// When mapping is first turned on, the existing fields' physical names are the
// ones that the existing files use.
func (d *draft) mapColumns() error {
	mode := cmp.Or(strings.ToLower(d.config[keyMappingMode]), "none")
	m := mapper{}
	if d.before != nil {
		was := map[schema.Mapping]string{schema.MapNone: "none", schema.MapName: "name", schema.MapID: "id"}[d.before.Mapping]
		switch {
		case was == "none" && mode == "name":
			if !d.adopted {
				m.stored, d.adopted = d.before.Schema.Fields, true
			}
		case was != mode:
			return fault.New(fault.Rejected, "%s can't change from %s to %s, because the table's files would be misread; "+
				"only none can become name", keyMappingMode, was, mode)
		}
	}
	if !d.mapped() {
		return nil
	}
	m.last, _ = strconv.ParseInt(d.config[keyMaxColumnID], 10, 64) // 0 if there is none yet
	for _, leaf := range d.schema.Leaves {
		for _, node := range leaf.Nodes {
			id, _ := node.Number(schema.KeyMappingID)
			m.last = max(m.last, id)
		}
	}
	d.schema = schema.New(m.members(d.schema.Fields, m.stored))
	d.config[keyMaxColumnID] = strconv.FormatInt(m.last, 10)
	return nil
}

type mapper struct {
	last   int64          // the highest id ever used
	stored []schema.Field // the columns of files written without mapping
}

// members maps the fields of a struct, of which files already hold stored.
func (m *mapper) members(fields, stored []schema.Field) []schema.Field {
	mapped := slices.Clone(fields)
	for i, f := range mapped {
		var storedType schema.Type
		if j := slices.IndexFunc(stored, func(s schema.Field) bool { return s.Name == f.Name }); j >= 0 {
			f, storedType = schema.With(f, schema.KeyPhysicalName, f.Name), stored[j].Type
		} else if f.Metadata[schema.KeyPhysicalName] == nil {
			f = schema.With(f, schema.KeyPhysicalName, "col-"+uuid.NewV4().String())
		}
		if f.Metadata[schema.KeyMappingID] == nil {
			m.last++
			f = schema.With(f, schema.KeyMappingID, m.last)
		}
		f.Type = m.inside(f.Type, storedType)
		mapped[i] = f
	}
	return mapped
}

func (m *mapper) inside(t, stored schema.Type) schema.Type {
	switch t.Kind {
	case schema.Struct:
		t.Fields = m.members(t.Fields, stored.Fields)
	case schema.Array, schema.Map:
		t.Fields = slices.Clone(t.Fields)
		for i := range t.Fields {
			var storedType schema.Type
			if stored.Kind == t.Kind {
				storedType = stored.Fields[i].Type
			}
			t.Fields[i].Type = m.inside(t.Fields[i].Type, storedType)
		}
	default:
	}
	return t
}
