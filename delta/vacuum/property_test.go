package vacuum

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"deltafs/delta"
	"deltafs/delta/change"
	"deltafs/delta/deltatest"
	"deltafs/delta/expr"
	"deltafs/delta/optimize"
	"deltafs/delta/restore"
	"deltafs/delta/store"
	"deltafs/delta/store/storetest"
)

// A history is a table changed at random, and what each of its versions was seen to hold.
type history struct {
	t        *testing.T
	rng      *rand.Rand
	table    *deltatest.Table
	nextID   int
	earliest int64 // the first version that no vacuum was allowed to break
	rows     [][]string
	opened   []map[string]bool // the files that reading each version opened
	ended    []time.Time       // a moment at which each version was the latest
}

// read returns a version's rows with nothing cached, and the keys of the files that took.
func (h *history) read(version int64) ([]string, map[string]bool) {
	keys := make(chan store.Key, 1000)
	watched := storetest.Faulty(h.table.Store(), func(c storetest.Call) storetest.Fault {
		if c.Op == store.OpOpen && !strings.HasPrefix(string(c.Key), "_delta_log/") {
			keys <- c.Key
		}
		return storetest.None
	})
	rows := deltatest.Rows(h.t, must(delta.New(watched, delta.Options{}).At(h.t.Context(), version)))
	opened := map[string]bool{}
	for len(keys) > 0 {
		opened[string(<-keys)] = true
	}
	return rows, opened
}

func (h *history) step() {
	ctx, latest := h.t.Context(), h.table.Snapshot()
	switch h.rng.IntN(9) {
	case 0, 1, 2:
		where := must(expr.Parse(fmt.Sprintf("id %% 5 = %d", h.rng.IntN(5))))
		must(change.Delete(ctx, h.table.Table, where, change.Options{}))
	case 3:
		must(optimize.Run(ctx, h.table.Table, optimize.Options{}))
	case 4:
		if latest.Version > h.earliest {
			must(restore.To(ctx, h.table.Table, h.earliest+h.rng.Int64N(latest.Version-h.earliest), restore.Options{}))
		}
	case 5:
		must(h.table.WriteCheckpoint(ctx, latest))
	default:
		values := []any{"10:00", "a%3Ab", "a:b", "a b+c", "x/y", "广东", nil}
		rows := make([][]any, 12)
		for i := range rows {
			h.nextID++
			rows[i] = []any{h.nextID, values[h.rng.IntN(len(values))]}
		}
		h.table.Append(rows...)
	}
	h.record()
}

func (h *history) record() {
	if version := h.table.Snapshot().Version; version == int64(len(h.rows)) {
		rows, opened := h.read(version)
		time.Sleep(10 * time.Millisecond) // file times are coarse
		h.rows, h.opened, h.ended = append(h.rows, rows), append(h.opened, opened), append(h.ended, time.Now())
		time.Sleep(10 * time.Millisecond)
	}
}

// vacuum retains the versions from a random one on, as of a time late enough to expire the log too.
func (h *history) vacuum() {
	t, latest := h.t, int64(len(h.rows)-1)
	first, now := h.earliest+h.rng.Int64N(latest-h.earliest+1), inDays(40)
	options := Options{Retain: new(now.Sub(h.ended[first])), DryRun: true}
	recoverable := must(Recoverable(t.Context(), h.table.Table, 0, latest))

	before := onDisk(t, h.table.Dir)
	promised := must(run(t.Context(), h.table.Table, options, now))
	if !maps.Equal(before, onDisk(t, h.table.Dir)) {
		t.Fatal("a dry run changed the table")
	}
	options.DryRun, promised.DryRun = false, false
	result := must(run(t.Context(), h.table.Table, options, now))
	if diff := cmp.Diff(promised, result); diff != "" {
		t.Errorf("the dry run differs:\n%s", diff)
	}

	after, needed := onDisk(t, h.table.Dir), map[string]bool{}
	for version := first; version <= latest; version++ {
		if rows, _ := h.read(version); !slices.Equal(rows, h.rows[version]) {
			t.Fatalf("retained version %d has changed", version)
		}
		maps.Copy(needed, h.opened[version])
	}
	var freed int64
	for path, size := range before {
		_, kept := after[path]
		if !kept {
			freed += size
		} else if !needed[path] && !strings.HasPrefix(path, "_") {
			t.Errorf("%s is left, though no version from %d on needs it", path, first)
		}
	}
	if freed != result.Bytes+result.LogBytes || len(before)-len(after) != result.Files+result.LogFiles {
		t.Errorf("%d files and %d bytes went, but the report is %+v", len(before)-len(after), freed, result)
	}

	rebuildable := must(delta.New(h.table.Store(), delta.Options{}).Rebuildable(t.Context()))
	for version := range latest + 1 {
		whole := slices.Contains(rebuildable, version)
		for path := range h.opened[version] {
			whole = whole && after[path] > 0
		}
		reported := slices.ContainsFunc(result.LostVersions, func(r Range) bool { return r.First <= version && version <= r.Last })
		if lost := recoverable[version] && !whole; reported != lost {
			t.Errorf("version %d: lost is %t, but the report has %v", version, lost, result.LostVersions)
		}
	}
	h.earliest = first
}

func TestRetainedVersionsSurviveAndDeadFilesGo(t *testing.T) {
	properties := []string{"delta.enableDeletionVectors=true", "delta.enableChangeDataFeed=true", "delta.checkpointPolicy=v2", "delta.columnMapping.mode=name"}
	for seed := range uint64(16) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			options := []string{"p"}
			for i, property := range properties {
				if seed>>i&1 == 1 {
					options = append(options, property)
				}
			}
			h := &history{t: t, rng: rand.New(rand.NewPCG(seed, 0)), table: deltatest.New(t, "id INT, p STRING", options...)}
			h.record()
			for range 3 {
				for range 8 {
					h.step()
				}
				h.vacuum()
			}
		})
	}
}
