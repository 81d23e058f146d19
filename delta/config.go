package delta

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"deltafs/delta/fault"
)

// Day is the unit in which retention is usually given.
const Day = 24 * time.Hour

// Config is a table's properties in their types, with Spark's defaults.
// A switch that belongs to a feature is on only if the protocol has the feature.
type Config struct {
	AppendOnly         bool
	ChangeDataFeed     bool
	DeletionVectors    bool // new ones may be written
	RowTracking        bool // every row has an id, which rewrites must keep
	AssignRowIDs       bool // new files get row ids: the feature is supported and not suspended
	TypeWidening       bool
	InCommitTimestamps bool

	// RowIDColumn and RowCommitVersionColumn are the physical names of the
	// hidden columns in which rewritten files keep their rows' identity.
	RowIDColumn, RowCommitVersionColumn string
	// Constraints maps the name of each CHECK constraint to its expression.
	Constraints map[string]string

	OptimizeWrite  bool
	AutoCompact    bool
	TargetFileSize int64 // 0 if unset

	IndexedColumns int      // how many leading leaves get statistics; -1 for all
	StatsColumns   []string // overrides IndexedColumns; dotted names as the property spells them

	CheckpointInterval  int64
	V2Checkpoints       bool
	StatsAsJSON         bool
	StatsAsStruct       bool
	ProtectedCheckpoint int64 // the history below this version must keep its checkpoints

	FileRetention time.Duration // of removed data files
	LogRetention  time.Duration
	LogCleanup    bool
	TxnRetention  time.Duration // of SetTxn actions; negative for ever

	timestampsSince int64 // the first version with an in-commit timestamp
	stringPrefix    int   // characters of a string that statistics keep
}

// ParseConfig types a table's properties. An invalid one keeps its default and
// is named in the error, so that the table stays readable.
func ParseConfig(p Protocol, configuration map[string]string) (Config, error) {
	r := propertyReader{values: make(map[string]string, len(configuration))}
	constraints := map[string]string{}
	const constraintPrefix = "delta.constraints."
	for key, value := range configuration {
		lower := strings.ToLower(key)
		r.values[lower] = value
		if name, ok := strings.CutPrefix(lower, constraintPrefix); ok {
			constraints[name] = value
		}
	}
	enabled := func(key string, f string) bool { return r.flag(key, false) && p.Has(f) }
	autoOptimize := r.flag("delta.autoOptimize", false)
	c := Config{
		AppendOnly:             enabled("delta.appendOnly", AppendOnly),
		ChangeDataFeed:         enabled("delta.enableChangeDataFeed", ChangeDataFeed),
		DeletionVectors:        enabled("delta.enableDeletionVectors", DeletionVectors),
		RowTracking:            enabled("delta.enableRowTracking", RowTracking),
		AssignRowIDs:           !r.flag("delta.rowTrackingSuspended", false) && p.Has(RowTracking),
		TypeWidening:           enabled("delta.enableTypeWidening", TypeWidening),
		InCommitTimestamps:     enabled("delta.enableInCommitTimestamps", InCommitTimestamp),
		RowIDColumn:            r.text("delta.rowTracking.materializedRowIdColumnName"),
		RowCommitVersionColumn: r.text("delta.rowTracking.materializedRowCommitVersionColumnName"),
		Constraints:            constraints,
		OptimizeWrite:          r.flag("delta.autoOptimize.optimizeWrite", autoOptimize),
		AutoCompact:            property(&r, "delta.autoOptimize.autoCompact", autoOptimize, parseAutoCompact),
		TargetFileSize:         property(&r, "delta.targetFileSize", 0, parseByteSize),
		IndexedColumns:         int(r.number("delta.dataSkippingNumIndexedCols", 32, -1)),
		StatsColumns:           splitOutsideQuotes(r.text("delta.dataSkippingStatsColumns"), ','),
		CheckpointInterval:     r.number("delta.checkpointInterval", 10, 1),
		V2Checkpoints:          property(&r, "delta.checkpointPolicy", false, parseCheckpointPolicy) && p.Has(V2Checkpoint),
		StatsAsJSON:            r.flag("delta.checkpoint.writeStatsAsJson", true),
		StatsAsStruct:          r.flag("delta.checkpoint.writeStatsAsStruct", false),
		FileRetention:          property(&r, "delta.deletedFileRetentionDuration", 7*Day, ParseInterval),
		LogRetention:           property(&r, "delta.logRetentionDuration", 30*Day, ParseInterval),
		LogCleanup:             r.flag("delta.enableExpiredLogCleanup", true),
		TxnRetention:           property(&r, "delta.setTransactionRetentionDuration", -1, ParseInterval),
		timestampsSince:        r.number("delta.inCommitTimestampEnablementVersion", 0, 0),
		stringPrefix:           int(r.number("delta.dataSkippingStringPrefixLength", defaultStringPrefix, 0)),
	}
	if !c.StatsAsJSON {
		// Spark's default for the struct is true: without it, such a table's checkpoints would lose statistics.
		c.StatsAsStruct = r.flag("delta.checkpoint.writeStatsAsStruct", true)
	}
	if p.Has(CheckpointProtection) {
		c.ProtectedCheckpoint = r.number("delta.requireCheckpointProtectionBeforeVersion", 0, 0)
	}
	return c, r.err
}

// propertyReader looks properties up whatever their case, and keeps the first error.
type propertyReader struct {
	values map[string]string
	err    error
}

func property[T any](r *propertyReader, key string, fallback T, parse func(string) (T, error)) T {
	text, ok := r.values[strings.ToLower(key)]
	if !ok {
		return fallback
	}
	value, err := parse(strings.ToLower(strings.TrimSpace(text)))
	if err == nil {
		return value
	}
	if r.err == nil {
		r.err = fault.New(fault.Rejected, "table property %s can't be %q: %v", key, text, err)
	}
	return fallback
}

func (r *propertyReader) text(key string) string { return r.values[strings.ToLower(key)] }

func (r *propertyReader) flag(key string, fallback bool) bool {
	return property(r, key, fallback, parseFlag)
}

func (r *propertyReader) number(key string, fallback, least int64) int64 {
	return property(r, key, fallback, func(text string) (int64, error) {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n < least {
			return 0, errors.New("want a whole number from " + strconv.FormatInt(least, 10))
		}
		return n, nil
	})
}

func parseFlag(text string) (bool, error) {
	if text != "true" && text != "false" {
		return false, errors.New("want true or false")
	}
	return text == "true", nil
}

func parseAutoCompact(text string) (bool, error) {
	if text == "auto" || text == "legacy" {
		return true, nil
	}
	return parseFlag(text)
}

func parseCheckpointPolicy(text string) (bool, error) {
	if text != "classic" && text != "v2" {
		return false, errors.New("want classic or v2")
	}
	return text == "v2", nil
}

// parseByteSize reads a size as Spark spells it, in powers of 1024: 104857600, 100m or 100mb.
func parseByteSize(text string) (int64, error) {
	digits, shift := strings.TrimSuffix(text, "b"), 0
	if end := len(digits) - 1; end > 0 {
		if unit := strings.IndexByte("kmgt", digits[end]); unit >= 0 {
			digits, shift = digits[:end], 10*(unit+1)
		}
	}
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || n <= 0 || n > math.MaxInt64>>shift {
		return 0, errors.New("want a size such as 134217728 or 128mb")
	}
	return n << shift, nil
}

var intervalUnits = map[string]time.Duration{
	"nanosecond": time.Nanosecond, "microsecond": time.Microsecond, "millisecond": time.Millisecond,
	"second": time.Second, "minute": time.Minute, "hour": time.Hour, "day": Day, "week": 7 * Day,
}

// ParseInterval reads a duration as table properties spell it: "interval 1 week"
// or "2 days 12 hours". One too long for a time.Duration becomes the longest.
func ParseInterval(text string) (time.Duration, error) {
	words := strings.Fields(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "interval"))
	invalid := errors.New(`want weeks, days, hours, minutes or seconds, as in "interval 7 days"`)
	if len(words) == 0 || len(words)%2 != 0 {
		return 0, invalid
	}
	var total float64
	for i := 0; i < len(words); i += 2 {
		n, err := strconv.ParseFloat(strings.Trim(words[i], "'"), 64)
		unit, ok := intervalUnits[strings.TrimSuffix(words[i+1], "s")]
		if err != nil || !ok || n < 0 || math.IsNaN(n) {
			return 0, invalid
		}
		total += n * float64(unit)
	}
	if total >= math.MaxInt64 {
		return math.MaxInt64, nil
	}
	return time.Duration(total), nil
}

// splitOutsideQuotes splits text at each separator that isn't between backticks.
func splitOutsideQuotes(text string, separator rune) []string {
	quoted := false
	parts := strings.FieldsFunc(text, func(r rune) bool {
		quoted = quoted != (r == '`')
		return r == separator && !quoted
	})
	for i, part := range parts {
		parts[i] = strings.TrimSpace(part)
	}
	return parts
}
