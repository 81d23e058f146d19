package restore

import (
	"maps"
	"reflect"
	"slices"
	"strconv"

	"deltafs/delta"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// keptProperties describe the log or what has ever been handed out, not the
// table's content, so they don't go back in time.
var keptProperties = []string{
	"delta.enableInCommitTimestamps",
	"delta.inCommitTimestampEnablementVersion",
	"delta.inCommitTimestampEnablementTimestamp",
	"delta.requireCheckpointProtectionBeforeVersion",
}

// lastingProperties stay if the target lacks them: files written
// since depend on it, and a later restore may bring those back.
var lastingProperties = []string{
	"delta.rowTracking.materializedRowIdColumnName",
	"delta.rowTracking.materializedRowCommitVersionColumnName",
}

const (
	maxColumnID      = "delta.columnMapping.maxColumnId"
	clusteringDomain = "delta.clustering"
	noClustering     = `{"clusteringColumns":[],"domainName":"delta.clustering"}`
)

// restoreDefinition gives x the target's schema, properties and clustering. The
// protocol is never lowered, and no column id or identity value is freed for reuse.
func restoreDefinition(x *delta.Txn, target *delta.Snapshot) error {
	current := x.Snapshot
	if target.Metadata.ID != current.Metadata.ID {
		return fault.New(fault.Rejected, "version %d belongs to another table that was at this location", target.Version)
	}
	if err := target.CheckWritable(); err != nil {
		return err
	}
	if merged := current.Protocol.With(target.Protocol.Features()...); !merged.Equal(current.Protocol) {
		if err := x.SetProtocol(merged); err != nil {
			return err
		}
	}

	metadata := target.Metadata
	metadata.Configuration = restoredProperties(current.Metadata.Configuration, target.Metadata.Configuration)
	if fields, changed := keepIdentityMarks(current, target); changed {
		metadata.SchemaString = schema.New(fields).JSON()
	}
	if !reflect.DeepEqual(metadata, current.Metadata) {
		if err := x.SetMetadata(metadata); err != nil {
			return err
		}
	}

	old, wasClustered := target.Domain(clusteringDomain)
	now, isClustered := current.Domain(clusteringDomain)
	if !wasClustered {
		old = delta.Domain{Domain: clusteringDomain, Configuration: noClustering}
	}
	if (wasClustered || isClustered) && old != now {
		x.SetDomain(old)
	}
	return nil
}

func restoredProperties(current, target map[string]string) map[string]string {
	restored := make(map[string]string, len(target))
	maps.Copy(restored, target)
	for _, key := range keptProperties {
		delete(restored, key)
	}
	for _, key := range slices.Concat(keptProperties, lastingProperties) {
		if value, ok := current[key]; ok && restored[key] == "" {
			restored[key] = value
		}
	}
	// An absent or unreadable id counts as zero.
	now, _ := strconv.Atoi(current[maxColumnID])
	if then, _ := strconv.Atoi(target[maxColumnID]); now > then {
		restored[maxColumnID] = current[maxColumnID]
	}
	return restored
}

// keepIdentityMarks returns the target's columns, with each identity column's
// high-water mark as far on as it has since got.
func keepIdentityMarks(current, target *delta.Snapshot) (fields []schema.Field, changed bool) {
	fields = slices.Clone(target.Schema.Fields)
	for i := range fields {
		step, identity := fields[i].Number(schema.KeyIdentityStep)
		name := fields[i].PhysicalName(target.Mapping)
		j := slices.IndexFunc(current.Schema.Fields, func(f schema.Field) bool { return f.PhysicalName(current.Mapping) == name })
		if !identity || j < 0 {
			continue
		}
		then, wasSet := fields[i].Number(schema.KeyIdentityMark)
		now, isSet := current.Schema.Fields[j].Number(schema.KeyIdentityMark)
		if isSet && (!wasSet || now != then && now > then == (step > 0)) {
			fields[i], changed = schema.With(fields[i], schema.KeyIdentityMark, now), true
		}
	}
	return fields, changed
}
