package alter

import (
	"slices"
	"strings"

	"deltafs/delta"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// The protocol versions from which features are listed by name.
const (
	listingReader = 3
	listingWriter = 7
)

// addable holds the features that deltafs gives a table. Those that have no
// legacy version come first: once a protocol lists its features, the others
// join it alone, without all that their version implies.
var addable = []string{
	delta.DeletionVectors, delta.TimestampNTZ, delta.TypeWidening, delta.V2Checkpoint, delta.VacuumProtocolCheck,
	delta.VariantType, delta.ColumnDefaults, delta.DomainMetadata, delta.InCommitTimestamp, delta.RowTracking,
	delta.AppendOnly, delta.Invariants, delta.CheckConstraints, delta.ChangeDataFeed, delta.GeneratedColumns,
	delta.ColumnMapping, delta.IdentityColumns,
}

// neededFeatures lists what the draft asks for outright, and what its schema and properties use.
func (d *draft) neededFeatures() []string {
	needed := slices.Clone(d.features)
	need := func(used bool, f string) {
		if used {
			needed = append(needed, f)
		}
	}
	for _, p := range properties {
		need(p.feature != "" && slices.Contains(p.on, strings.ToLower(d.config[p.key])), p.feature)
	}
	for key := range d.config {
		_, ok := cutPrefixFold(key, constraintPrefix)
		need(ok, delta.CheckConstraints)
	}
	need(d.schema.Type().Has(schema.TimestampNTZ), delta.TimestampNTZ)
	need(d.schema.Type().Has(schema.Variant), delta.VariantType)
	for _, f := range d.schema.Fields {
		need(!f.Nullable || f.Metadata[schema.KeyInvariants] != nil, delta.Invariants)
		need(f.Metadata[schema.KeyGeneration] != nil, delta.GeneratedColumns)
		need(f.Metadata[schema.KeyIdentityStart] != nil, delta.IdentityColumns)
		need(f.Metadata[schema.KeyDefault] != nil, delta.ColumnDefaults)
	}
	return needed
}

// upgradeProtocol raises the protocol as little as the draft needs. It never lowers it.
func (d *draft) upgradeProtocol() error {
	p := d.protocol
	if d.minWriter == listingWriter || d.minReader == listingReader {
		p.WriterFeatures, p.MinWriterVersion = p.Features(), listingWriter
	}
	if d.minReader == listingReader && p.MinReaderVersion < listingReader {
		if p.Has(delta.ColumnMapping) {
			p.ReaderFeatures = []string{delta.ColumnMapping}
		}
		p.MinReaderVersion = listingReader
	}
	wanted := make([]bool, len(addable))
	for _, f := range d.neededFeatures() {
		i := slices.IndexFunc(addable, func(a string) bool { return strings.EqualFold(a, f) })
		if i >= 0 {
			wanted[i] = true
		} else if !p.Has(f) {
			return fault.New(fault.Unsupported, "deltafs can't enable the table feature %s; use an engine that has it", f)
		}
	}
	for i, f := range addable {
		if wanted[i] {
			p = p.With(f)
		}
	}
	p.MinWriterVersion = max(p.MinWriterVersion, d.minWriter)
	if d.minReader == 2 || d.mapped() {
		p = p.With(delta.ColumnMapping)
		p.MinReaderVersion = max(p.MinReaderVersion, 2)
	}
	d.protocol = p
	return nil
}
