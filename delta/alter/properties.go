package alter

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"deltafs/delta"
	"deltafs/delta/fault"
)

const (
	keyMappingMode  = "delta.columnMapping.mode"
	keyMaxColumnID  = "delta.columnMapping.maxColumnId"
	keyChangeFeed   = "delta.enableChangeDataFeed"
	keyRowTracking  = "delta.enableRowTracking"
	keyStatsColumns = "delta.dataSkippingStatsColumns"
	keyRowIDColumn  = "delta.rowTracking.materializedRowIdColumnName"
	keyRowVersion   = "delta.rowTracking.materializedRowCommitVersionColumnName"
	keyMinReader    = "delta.minReaderVersion"
	keyMinWriter    = "delta.minWriterVersion"

	constraintPrefix = "delta.constraints."
	featurePrefix    = "delta.feature."
)

// A property is a delta.* table property that users may set.
type property struct {
	key string
	// normalize checks a value and returns the spelling that every engine reads.
	normalize func(string) (string, error)
	// feature is what the protocol needs while the property has one of the values in on.
	feature string
	on      []string
}

func flag(key, feature string) property {
	return property{key, oneOf("true", "false"), feature, []string{"true"}}
}

var properties = []property{
	flag("delta.appendOnly", delta.AppendOnly),
	flag(keyChangeFeed, delta.ChangeDataFeed),
	flag("delta.enableDeletionVectors", delta.DeletionVectors),
	flag("delta.enableInCommitTimestamps", delta.InCommitTimestamp),
	flag(keyRowTracking, delta.RowTracking),
	flag("delta.enableTypeWidening", delta.TypeWidening),
	flag("delta.enableIcebergCompatV1", delta.IcebergCompatV1),
	flag("delta.enableIcebergCompatV2", delta.IcebergCompatV2),
	flag("delta.enableIcebergCompatV3", "icebergCompatV3"),
	flag("delta.enableVariantShredding", delta.VariantShredding),
	{keyMappingMode, oneOf("none", "name", "id"), delta.ColumnMapping, []string{"name", "id"}},
	{"delta.checkpointPolicy", oneOf("classic", "v2"), delta.V2Checkpoint, []string{"v2"}},

	flag("delta.autoOptimize", ""),
	flag("delta.autoOptimize.autoCompact", ""),
	flag("delta.autoOptimize.optimizeWrite", ""),
	flag("delta.checkpoint.writeStatsAsJson", ""),
	flag("delta.checkpoint.writeStatsAsStruct", ""),
	flag("delta.enableExpiredLogCleanup", ""),
	flag("delta.randomizeFilePrefixes", ""),
	{key: "delta.checkpointInterval", normalize: between(1, math.MaxInt32)},
	{key: "delta.dataSkippingNumIndexedCols", normalize: between(-1, math.MaxInt32)},
	{key: "delta.randomPrefixLength", normalize: between(1, math.MaxInt32)},
	{key: "delta.targetFileSize", normalize: byteSize},
	{key: "delta.checkpointRetentionDuration", normalize: interval},
	{key: "delta.deletedFileRetentionDuration", normalize: interval},
	{key: "delta.logRetentionDuration", normalize: interval},
	{key: "delta.setTransactionRetentionDuration", normalize: interval},
	{key: "delta.isolationLevel", normalize: oneOf("Serializable")},
	{key: keyStatsColumns, normalize: func(s string) (string, error) { return s, nil }}, // checked against the schema
	{key: keyMinReader, normalize: between(1, listingReader)},
	{key: keyMinWriter, normalize: between(1, listingWriter)},
}

// managedKeys record the table's history; readers go wrong if they are edited.
var managedKeys = []string{
	keyMaxColumnID, keyRowIDColumn, keyRowVersion,
	"delta.inCommitTimestampEnablementVersion", "delta.inCommitTimestampEnablementTimestamp",
	"delta.requireCheckpointProtectionBeforeVersion", "delta.rowTrackingSuspended",
}

func oneOf(values ...string) func(string) (string, error) {
	return func(s string) (string, error) {
		i := slices.IndexFunc(values, func(v string) bool { return strings.EqualFold(v, s) })
		if i < 0 {
			return "", errors.New("expected " + strings.Join(values, " or "))
		}
		return values[i], nil
	}
}

func between(least, most int64) func(string) (string, error) {
	return func(s string) (string, error) {
		n, err := strconv.ParseInt(s, 10, 64)
		if err != nil || n < least || n > most {
			return "", fmt.Errorf("expected a whole number from %d to %d", least, most)
		}
		return strconv.FormatInt(n, 10), nil
	}
}

// interval adds the leading word, without which delta-rs ignores the value.
func interval(s string) (string, error) {
	if _, err := delta.ParseInterval(s); err != nil {
		return "", errors.New("expected a length of time such as 'interval 7 days' (weeks at most, not months)")
	}
	words := strings.Fields(strings.ToLower(s))
	if words[0] != "interval" {
		words = slices.Insert(words, 0, "interval")
	}
	return strings.Join(words, " "), nil
}

// byteSize spells a size in plain bytes, which is all that delta-rs reads.
func byteSize(s string) (string, error) {
	config, err := delta.ParseConfig(delta.Protocol{}, map[string]string{"delta.targetFileSize": s})
	if err != nil {
		return "", errors.New("expected a size such as 134217728 or 128mb")
	}
	return strconv.FormatInt(config.TargetFileSize, 10), nil
}

func isTrue(config map[string]string, key string) bool { return strings.EqualFold(config[key], "true") }

func cutPrefixFold(s, prefix string) (string, bool) {
	if len(s) < len(prefix) || !strings.EqualFold(s[:len(prefix)], prefix) {
		return s, false
	}
	return s[len(prefix):], true
}

func findProperty(key string) (property, bool) {
	i := slices.IndexFunc(properties, func(p property) bool { return strings.EqualFold(p.key, key) })
	if i < 0 {
		return property{}, false
	}
	return properties[i], true
}

func checkEditable(key string) error {
	if _, ok := cutPrefixFold(key, constraintPrefix); ok {
		return fault.New(fault.Rejected, "property %s is a CHECK constraint; use --add-check or --drop-check", key)
	}
	if slices.ContainsFunc(managedKeys, func(k string) bool { return strings.EqualFold(k, key) }) {
		return fault.New(fault.Rejected, "property %s is kept by the table's writers and can't be changed by hand", key)
	}
	return nil
}

// set checks and applies one property. Those that only ask for a protocol are not stored.
func (d *draft) set(key, value string) error {
	if err := checkEditable(key); err != nil {
		return err
	}
	if name, ok := cutPrefixFold(key, featurePrefix); ok {
		if !strings.EqualFold(value, "supported") && !strings.EqualFold(value, "enabled") {
			return fault.New(fault.Rejected, "property %s: expected supported, found %q", key, value)
		}
		d.features = append(d.features, name)
		return nil
	}
	if _, ok := cutPrefixFold(key, "delta."); !ok {
		if key == "" {
			return fault.New(fault.Usage, "a property has no name")
		}
		d.config[key] = value
		return nil
	}
	p, ok := findProperty(key)
	if !ok {
		return fault.New(fault.Rejected, "deltafs doesn't know the property %s; check its spelling, or set it with an engine that has it", key)
	}
	normal, err := p.normalize(strings.TrimSpace(value))
	if err != nil {
		return fault.New(fault.Rejected, "property %s: %w, found %q", p.key, err, value)
	}
	switch p.key {
	case keyMinReader:
		d.minReader, err = strconv.Atoi(normal)
	case keyMinWriter:
		d.minWriter, err = strconv.Atoi(normal)
	default:
		d.config[p.key] = normal
	}
	return err
}

func (d *draft) unset(key string) error {
	if err := checkEditable(key); err != nil {
		return err
	}
	if p, ok := findProperty(key); ok {
		key = p.key
	}
	if _, ok := d.config[key]; !ok {
		return fault.New(fault.Rejected, "the table has no property %s; deltafs describe lists those it has", key)
	}
	delete(d.config, key)
	return nil
}
