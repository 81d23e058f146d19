package delta

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-faster/jx"

	"deltafs/delta/ahead"
	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// LogDir is the directory of a table's log.
const LogDir store.Key = "_delta_log"

const (
	lastCheckpointKey = LogDir + "/_last_checkpoint"
	sidecarDir        = LogDir + "/_sidecars"
	versionDigits     = 20
)

// versionPrefix starts the name of every log file of a version.
func versionPrefix(version int64) store.Key {
	return store.Key(fmt.Sprintf("%s/%020d", LogDir, version))
}

// CommitKey is where a version's commit is stored.
func CommitKey(version int64) store.Key { return versionPrefix(version) + commitSuffix }

const (
	commitSuffix  = ".json"
	classicSuffix = ".checkpoint.parquet"
)

var (
	partSuffix = regexp.MustCompile(`^\.checkpoint\.(\d{10})\.(\d{10})\.parquet$`)
	uuidSuffix = regexp.MustCompile(`^\.checkpoint\.[^.]+\.(json|parquet)$`)
)

// splitLogKey takes apart the key of a log file that starts with a version.
func splitLogKey(key store.Key) (version int64, suffix string, ok bool) {
	name, inLog := strings.CutPrefix(string(key), string(LogDir)+"/")
	if !inLog || len(name) <= versionDigits || name[versionDigits] != '.' {
		return 0, "", false
	}
	n, err := strconv.ParseUint(name[:versionDigits], 10, 62)
	return int64(n), name[versionDigits:], err == nil
}

// checkpointPart says which part of how many a suffix names, or 0 of 0 for other files.
func checkpointPart(suffix string) (part, parts int) {
	if suffix == classicSuffix {
		return 1, 1
	}
	if !strings.HasPrefix(suffix, ".checkpoint.") {
		return 0, 0
	}
	if match := partSuffix.FindStringSubmatch(suffix); match != nil {
		part, _ = strconv.Atoi(match[1])
		parts, _ = strconv.Atoi(match[2])
		return part, parts
	}
	if uuidSuffix.MatchString(suffix) {
		return 1, 1
	}
	return 0, 0
}

// readJSON streams a JSON file of the log to parse, so that its size doesn't bound memory.
func readJSON[T any](ctx context.Context, s *store.Store, key store.Key, size int64, parse func(io.Reader) (T, error)) (result T, err error) {
	var parseErr error
	if size == 0 {
		result, parseErr = parse(bytes.NewReader(nil))
	} else {
		err = s.ReadRange(ctx, key, size, 0, size, func(r io.Reader) error {
			result, parseErr = parse(r)
			return parseErr
		})
	}
	if parseErr != nil {
		return result, fmt.Errorf("%s: %w", key, parseErr)
	}
	return result, err
}

// keptCommitSize is up to where a commit's text stays in memory, which saves a request for its details.
const keptCommitSize = 16 << 10

// readChange scans a commit or a JSON checkpoint.
func (t *Table) readChange(ctx context.Context, o store.Object) (*change, error) {
	var kept bytes.Buffer
	key, size := o.Key, o.Size
	c, err := readJSON(ctx, t.storeFor(o), key, size, func(r io.Reader) (*change, error) {
		if size <= keptCommitSize {
			kept.Reset()
			r = io.TeeReader(r, &kept)
		}
		return scanChange(r)
	})
	if err != nil {
		return nil, err
	}
	setOrigin(c.segments, newOrigin(true, func(ctx context.Context) (details, error) {
		if size <= keptCommitSize {
			return scanDetails(bytes.NewReader(kept.Bytes()))
		}
		return readJSON(ctx, t.store, key, size, scanDetails)
	}))
	return c, nil
}

func scanDetails(r io.Reader) (details, error) {
	var f fileAction
	var b detailBuilder
	err := scanActions(r, func(d *jx.Decoder, name []byte) error {
		if string(name) != "add" {
			return d.Skip()
		}
		err := f.decode(d, true, true)
		b.add(&f)
		return err
	})
	return b.finish(), err
}

// scanInfo reads no further than a commit's commitInfo. It gives an empty one if there is none.
func scanInfo(r io.Reader) (*CommitInfo, error) { return scanInfoWithin(r, math.MaxInt) }

// scanLeadingInfo is scanInfo for an in-commit timestamp, which the protocol puts
// in the first action. It allows for a writer that puts a few others first.
func scanLeadingInfo(r io.Reader) (*CommitInfo, error) { return scanInfoWithin(r, 100) }

func scanInfoWithin(r io.Reader, actions int) (*CommitInfo, error) {
	info := &CommitInfo{}
	err := scanActions(r, func(d *jx.Decoder, name []byte) (err error) {
		if string(name) != "commitInfo" {
			if actions--; actions == 0 {
				return errEnough
			}
			return d.Skip()
		}
		if info, err = decodeInfo(d); err != nil {
			return err
		}
		return errEnough
	})
	return info, err
}

// ReadCommit reads a version's commit from storage, whether or not the table
// has seen it yet. It is fault.NotFound if there is none.
func (t *Table) ReadCommit(ctx context.Context, version int64) (*Commit, error) {
	key := CommitKey(version)
	data, err := t.store.ReadAll(ctx, key)
	if err != nil {
		return nil, err
	}
	c, err := ParseCommit(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.store.Name(key), err)
	}
	return c, nil
}

// commitsAfter yields the commits after one version and up to another, and nil for each that is absent.
func (t *Table) commitsAfter(ctx context.Context, after, upTo int64) iter.Seq2[*Commit, error] {
	return ahead.InOrder(ctx, int(upTo-after), readers(t.store), func(ctx context.Context, i int) (*Commit, error) {
		c, err := t.ReadCommit(ctx, after+1+int64(i))
		if errors.Is(err, fault.NotFound) {
			err = nil
		}
		return c, err
	}, nil)
}
