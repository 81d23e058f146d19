package delta

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// Definition is a table's protocol and metadata, and what follows from them.
// Versions that change neither share one, which is immutable.
type Definition struct {
	Protocol Protocol
	Metadata Metadata
	Config   Config
	Mapping  schema.Mapping

	Schema           *schema.Schema // logical, with the partition columns
	DataSchema       *schema.Schema // Schema without them: the columns of data files
	PartitionSchema  *schema.Schema // only them, in PartitionColumns order
	PartitionColumns []string       // as Schema spells them

	configErr error
	stats     func() *statsTree
}

func define(p Protocol, m Metadata) (*Definition, error) {
	if err := p.checkReadable(); err != nil {
		return nil, err
	}
	if provider := m.Format.Provider; provider != "" && !strings.EqualFold(provider, "parquet") {
		return nil, fault.New(fault.Unsupported, "its data files are %q, not Parquet", provider)
	}
	d := &Definition{Protocol: p, Metadata: m}
	d.Config, d.configErr = ParseConfig(p, m.Configuration)
	var err error
	if d.Mapping, err = mappingOf(p, m); err != nil {
		return nil, err
	}
	d.Schema = schema.New(nil)
	if m.SchemaString != "" {
		if d.Schema, err = schema.Parse(m.SchemaString); err != nil {
			return nil, err
		}
	}
	if err := checkTypeChanges(d.Schema.Fields); err != nil {
		return nil, err
	}
	var fields []int
	for _, name := range m.PartitionColumns {
		i := d.Schema.Index(name)
		if i < 0 || d.Schema.Fields[i].Type.Kind.Nested() {
			return nil, fault.New(fault.Corrupt, "partition column %q is not a column of a simple type", name)
		}
		fields = append(fields, i)
	}
	d.PartitionSchema = d.Schema.Select(fields)
	d.PartitionColumns = d.PartitionSchema.Names()
	d.DataSchema = d.Schema.Without(d.PartitionColumns)
	d.stats = sync.OnceValue(func() *statsTree { return newStatsTree(d) })
	return d, nil
}

// lazyDefinition keeps replay from parsing, or failing on, versions that nobody asks for.
type lazyDefinition struct {
	protocol *Protocol
	metadata *Metadata
	get      func() (*Definition, error)
}

// with returns d changed by whichever of p and m isn't nil.
func (d *lazyDefinition) with(p *Protocol, m *Metadata) *lazyDefinition {
	p, m = cmp.Or(p, d.protocol), cmp.Or(m, d.metadata)
	return &lazyDefinition{p, m, sync.OnceValues(func() (*Definition, error) {
		switch {
		case p == nil:
			return nil, fault.New(fault.Corrupt, "its log has no protocol action")
		case m == nil:
			return nil, fault.New(fault.Corrupt, "its log has no metaData action")
		default:
			return define(*p, *m)
		}
	})}
}

func mappingOf(p Protocol, m Metadata) (schema.Mapping, error) {
	mode := strings.ToLower(m.Configuration["delta.columnMapping.mode"])
	switch {
	case mode == "" || mode == "none" || !p.Has(ColumnMapping):
		return schema.MapNone, nil
	case mode == "name":
		return schema.MapName, nil
	case mode == "id":
		return schema.MapID, nil
	default:
		return 0, fault.New(fault.Unsupported, "it has the unknown column mapping mode %q", mode)
	}
}

// checkTypeChanges refuses a column whose older files can't be read as its present type.
func checkTypeChanges(fields []schema.Field) error {
	for _, f := range fields {
		var changes []struct{ FromType, ToType string }
		if raw, ok := f.Metadata[schema.KeyTypeChanges]; ok && json.Unmarshal(raw, &changes) != nil {
			return fault.New(fault.Corrupt, "the type changes of column %q are damaged", f.Name)
		}
		for _, change := range changes {
			from, fromErr := schema.ParseType(change.FromType)
			to, toErr := schema.ParseType(change.ToType)
			if fromErr != nil || toErr != nil || !Widens(from, to) {
				return fault.New(fault.Unsupported, "column %q was changed from %s to %s, which is not a widening that deltafs knows",
					f.Name, change.FromType, change.ToType)
			}
		}
		if err := checkTypeChanges(f.Type.Fields); err != nil {
			return err
		}
	}
	return nil
}

// Widens reports whether files of one type may be read as another. Beyond
// schema.CanWiden, it allows what the feature's preview did: a small integer to
// any decimal that holds it.
func Widens(from, to schema.Type) bool {
	digits, small := map[schema.Kind]int{schema.Byte: 3, schema.Short: 5}[from.Kind]
	return from.Equal(to) || schema.CanWiden(from, to) || small && to.Kind == schema.Decimal && to.Precision-to.Scale >= digits
}

// Has reports whether the protocol supports f.
func (d *Definition) Has(f string) bool { return d.Protocol.Has(f) }

// CheckWritable says why deltafs must not commit on top of this version, if it must not.
func (s *Snapshot) CheckWritable() error {
	if err := s.Protocol.checkCommits(); err != nil {
		return fmt.Errorf("%s: %w", s, err)
	}
	return nil
}

// CheckMaintainable is CheckWritable for checkpoints and vacuum, which write no rows.
func (s *Snapshot) CheckMaintainable() error {
	if err := s.Protocol.checkWriter("maintain", func(featureRules) bool { return false }); err != nil {
		return fmt.Errorf("%s: %w", s, err)
	}
	return s.CheckProperties()
}

// CheckProperties names a table property whose value is invalid, and for which Config has the default.
func (s *Snapshot) CheckProperties() error {
	if s.configErr != nil {
		return fmt.Errorf("%s: %w; correct it with alter --set", s, s.configErr)
	}
	return nil
}
