package delta

import (
	"slices"
	"strings"

	"deltafs/delta/fault"
)

// The table features that deltafs knows.
const (
	AppendOnly            = "appendOnly"
	Invariants            = "invariants"
	CheckConstraints      = "checkConstraints"
	ChangeDataFeed        = "changeDataFeed"
	GeneratedColumns      = "generatedColumns"
	ColumnMapping         = "columnMapping"
	IdentityColumns       = "identityColumns"
	ColumnDefaults        = "allowColumnDefaults"
	DeletionVectors       = "deletionVectors"
	RowTracking           = "rowTracking"
	TimestampNTZ          = "timestampNtz"
	TypeWidening          = "typeWidening"
	VariantType           = "variantType"
	VariantShredding      = "variantShredding"
	DomainMetadata        = "domainMetadata"
	V2Checkpoint          = "v2Checkpoint"
	VacuumProtocolCheck   = "vacuumProtocolCheck"
	InCommitTimestamp     = "inCommitTimestamp"
	Clustering            = "clustering"
	CheckpointProtection  = "checkpointProtection"
	IcebergCompatV1       = "icebergCompatV1"
	IcebergCompatV2       = "icebergCompatV2"
	MaterializePartitions = "materializePartitionColumns"
)

// From these versions on, a protocol lists its features by name.
const (
	listingReader = 3
	listingWriter = 7
)

type featureRules struct {
	reader       bool   // readers must know it too
	legacyWriter int    // the writer version that implies it, if any
	needs        string // another that it can't be without
	noCommits    bool   // deltafs maintains such a table, but doesn't commit to it
}

var features = map[string]featureRules{
	AppendOnly:            {legacyWriter: 2},
	Invariants:            {legacyWriter: 2},
	CheckConstraints:      {legacyWriter: 3},
	ChangeDataFeed:        {legacyWriter: 4},
	GeneratedColumns:      {legacyWriter: 4},
	ColumnMapping:         {legacyWriter: 5, reader: true},
	IdentityColumns:       {legacyWriter: 6},
	ColumnDefaults:        {},
	DeletionVectors:       {reader: true},
	RowTracking:           {needs: DomainMetadata},
	TimestampNTZ:          {reader: true},
	TypeWidening:          {reader: true},
	VariantType:           {reader: true},
	VariantShredding:      {reader: true, needs: VariantType},
	DomainMetadata:        {},
	V2Checkpoint:          {reader: true},
	VacuumProtocolCheck:   {reader: true},
	InCommitTimestamp:     {},
	Clustering:            {needs: DomainMetadata},
	CheckpointProtection:  {},
	IcebergCompatV1:       {noCommits: true},
	IcebergCompatV2:       {noCommits: true},
	MaterializePartitions: {noCommits: true},
}

// finalName maps the names that features had in preview to their final ones.
func finalName(f string) string {
	switch f {
	case "timestampWithoutTimezone":
		return TimestampNTZ
	case "typeWidening-preview":
		return TypeWidening
	case "variantType-preview":
		return VariantType
	case "variantShredding-preview":
		return VariantShredding
	default:
		return f
	}
}

// Protocol says what a client must understand to read or write a table.
type Protocol struct {
	MinReaderVersion int      `json:"minReaderVersion"`
	MinWriterVersion int      `json:"minWriterVersion"`
	ReaderFeatures   []string `json:"readerFeatures,omitzero"`
	WriterFeatures   []string `json:"writerFeatures,omitzero"`
}

// Has reports whether the protocol supports f, by name or by a legacy version.
// Most features also need a table property to be active: see Config.
func (p Protocol) Has(f string) bool {
	named := func(listed string) bool { return finalName(listed) == finalName(f) }
	if slices.ContainsFunc(p.WriterFeatures, named) || slices.ContainsFunc(p.ReaderFeatures, named) {
		return true
	}
	if f == ColumnMapping && p.MinReaderVersion == 2 {
		return true
	}
	since := features[f].legacyWriter
	return since > 0 && since <= p.MinWriterVersion && p.MinWriterVersion < listingWriter
}

// Features lists, in order, every feature that the protocol names or implies.
func (p Protocol) Features() []string {
	all := slices.Concat(p.ReaderFeatures, p.WriterFeatures)
	for f, rules := range features {
		if rules.legacyWriter > 0 && p.Has(f) {
			all = append(all, f)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// With returns the lowest protocol that has p's features and the given ones.
// It stays with legacy versions while they suffice.
func (p Protocol) With(wanted ...string) Protocol {
	for _, f := range wanted {
		rules := features[finalName(f)]
		if rules.needs != "" {
			p = p.With(rules.needs)
		}
		if p.Has(f) {
			continue
		}
		if rules.legacyWriter > 0 && p.MinWriterVersion < listingWriter {
			p.MinWriterVersion = rules.legacyWriter
		} else {
			p.MinWriterVersion, p.WriterFeatures = listingWriter, append(p.Features(), f)
		}
		switch {
		case f != ColumnMapping && rules.reader && p.MinReaderVersion < listingReader:
			p.MinReaderVersion, p.ReaderFeatures = listingReader, []string{f}
			if p.Has(ColumnMapping) {
				p.ReaderFeatures = []string{ColumnMapping, f}
			}
		case rules.reader && p.MinReaderVersion >= listingReader:
			p.ReaderFeatures = append(slices.Clone(p.ReaderFeatures), f)
		case p.Has(ColumnMapping):
			p.MinReaderVersion = max(p.MinReaderVersion, 2)
		}
	}
	return p
}

// Equal reports whether two protocols demand the same of clients.
func (p Protocol) Equal(o Protocol) bool {
	return p.MinReaderVersion == o.MinReaderVersion && p.MinWriterVersion == o.MinWriterVersion &&
		slices.Equal(p.Features(), o.Features())
}

// complete makes each list of features present exactly when its version calls for it.
func (p Protocol) complete() Protocol {
	list := func(features []string, due bool) []string {
		if !due {
			return nil
		}
		return append([]string{}, features...)
	}
	p.ReaderFeatures = list(p.ReaderFeatures, p.MinReaderVersion >= listingReader)
	p.WriterFeatures = list(p.WriterFeatures, p.MinWriterVersion >= listingWriter)
	return p
}

func (p Protocol) checkReadable() error {
	if p.MinReaderVersion > listingReader {
		return fault.New(fault.Unsupported, "it needs reader version %d, and deltafs reads up to %d", p.MinReaderVersion, listingReader)
	}
	return refuse("reader", "read", p.ReaderFeatures, func(featureRules) bool { return false })
}

func (p Protocol) checkCommits() error {
	return p.checkWriter("write to", func(r featureRules) bool { return r.noCommits })
}

// checkWriter refuses a protocol with a feature that is unknown or barred.
func (p Protocol) checkWriter(verb string, barred func(featureRules) bool) error {
	if p.MinWriterVersion > listingWriter {
		return fault.New(fault.Unsupported, "it needs writer version %d, and deltafs writes up to %d", p.MinWriterVersion, listingWriter)
	}
	return refuse("writer", verb, p.WriterFeatures, barred)
}

func refuse(role, verb string, listed []string, barred func(featureRules) bool) error {
	var names []string
	for _, f := range listed {
		if rules, known := features[finalName(f)]; !known || barred(rules) {
			names = append(names, f)
		}
	}
	if names == nil {
		return nil
	}
	return fault.New(fault.Unsupported, "deltafs can't %s a table with the %s feature %s; use an engine that has it",
		verb, role, strings.Join(names, ", "))
}
