package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"deltafs/delta/deltatest"
)

// The model is a table as a list of rows. Random operations go to it and to a
// real mount, and after each the two must agree on every view of every version.

// modelRow holds the non-null values of a row as text, by the name that each
// column was created with.
type modelRow map[string]string

type modelColumn struct{ born, name string }

type modelVersion struct {
	columns []modelColumn
	rows    []modelRow
}

func isText(column string) bool { return column == "p" || column == "s" }

// minus is the multiset difference of two lists of rows.
func minus(a, b []modelRow) []modelRow {
	rest := slices.Clone(a)
	for _, row := range b {
		if i := slices.IndexFunc(rest, func(r modelRow) bool { return maps.Equal(r, row) }); i >= 0 {
			rest = slices.Delete(rest, i, i+1)
		}
	}
	return rest
}

// predicate is a filter, as SQL and as code.
type predicate struct {
	sql   string
	holds func(modelRow) bool
}

func (p predicate) split(rows []modelRow) (matching, others []modelRow) {
	for _, row := range rows {
		if p.holds(row) {
			matching = append(matching, row)
		} else {
			others = append(others, row)
		}
	}
	return matching, others
}

type model struct {
	t      *testing.T
	rng    *rand.Rand
	table  *deltatest.Table
	home   string
	mount  *daemon
	mapped bool

	versions []modelVersion
	retained int          // the first version that no vacuum has touched
	reversed map[int]bool // versions that were undone or rolled back, and can't be again
	serial   int
	history  []string
}

func oneOf[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

func newModel(t *testing.T, seed uint64) *model {
	m := &model{t: t, rng: rand.New(rand.NewPCG(seed, 0)), home: t.TempDir(), reversed: map[int]bool{}}
	var options []string
	for _, option := range []string{
		"p", "delta.enableDeletionVectors=true", "delta.columnMapping.mode=" + oneOf(m.rng, "name", "id"),
		"delta.enableChangeDataFeed=true", "delta.enableRowTracking=true", "delta.enableInCommitTimestamps=true",
		"delta.checkpointInterval=3", "delta.checkpointPolicy=v2",
	} {
		if m.rng.IntN(2) == 0 {
			options = append(options, option)
			m.mapped = m.mapped || strings.Contains(option, "columnMapping")
		}
	}
	m.history = []string{fmt.Sprint("create ", options)}
	m.table = deltatest.New(t, "id BIGINT NOT NULL, p STRING, n BIGINT, s STRING", options...)
	m.versions = []modelVersion{{columns: []modelColumn{{"id", "id"}, {"p", "p"}, {"n", "n"}, {"s", "s"}}}}
	m.remount()
	return m
}

func (m *model) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatalf("%v\nafter:\n%s", err, strings.Join(m.history, "\n"))
	}
}

func (m *model) latest() modelVersion { return m.versions[len(m.versions)-1] }

func (m *model) remount() {
	if m.mount != nil {
		m.history = append(m.history, "remount")
		m.mount.stop(oneOf(m.rng, syscall.SIGTERM, syscall.SIGKILL))
	}
	m.mount = mountIn(m.t, m.home, m.table.Dir, "--refresh=0", oneOf(m.rng, "--no-passthrough", "--no-passthrough=false"))
}

func (m *model) newRows(columns []modelColumn) []modelRow {
	rows := make([]modelRow, 1+m.rng.IntN(6))
	for i := range rows {
		row := modelRow{"id": strconv.Itoa(m.rng.IntN(20))}
		for _, c := range columns[1:] {
			switch {
			case m.rng.IntN(4) == 0:
			case c.born == "p":
				row["p"] = oneOf(m.rng, "a", "a", "10:00", "a%3Ab", "a b+c", "x/y", "广东")
			case c.born == "s":
				row["s"] = oneOf(m.rng, "", "x", "a,\"b\"\n", "=1+1", strings.Repeat("z", 40))
			default:
				row[c.born] = strconv.Itoa(m.rng.IntN(5))
			}
		}
		if rows[i] = row; i > 0 && m.rng.IntN(4) == 0 {
			rows[i] = rows[i-1]
		}
	}
	return rows
}

func (m *model) newPredicate() predicate {
	k := m.rng.IntN(20)
	number := func(r modelRow, column string) (int, bool) {
		n, err := strconv.Atoi(r[column])
		return n, err == nil
	}
	return oneOf(m.rng,
		predicate{fmt.Sprint("id < ", k), func(r modelRow) bool { id, _ := number(r, "id"); return id < k }},
		predicate{fmt.Sprint("not n = ", k%5), func(r modelRow) bool { n, ok := number(r, "n"); return ok && n != k%5 }},
		predicate{"p = 'a' or n is null", func(r modelRow) bool { return r["p"] == "a" || r["n"] == "" }},
		predicate{"p is null", func(r modelRow) bool { return r["p"] == "" }},
		predicate{"s > 'y'", func(r modelRow) bool { return r["s"] > "y" }},
	)
}

// stage writes rows as JSON Lines to dir, and returns the file's name.
func (m *model) stage(dir string, v modelVersion) string {
	var lines bytes.Buffer
	for _, row := range v.rows {
		object := map[string]any{}
		for _, c := range v.columns {
			if value, ok := row[c.born]; !ok {
				object[c.name] = nil
			} else if isText(c.born) {
				object[c.name] = value
			} else {
				object[c.name] = json.Number(value)
			}
		}
		m.must(json.NewEncoder(&lines).Encode(object))
	}
	m.serial++
	name := fmt.Sprint(m.serial, ".jsonl")
	m.history = append(m.history, fmt.Sprint(name, " = ", v.rows))
	m.must(os.WriteFile(dir+"/"+name, lines.Bytes(), 0o644))
	return name
}

func (m *model) tryControl(name, line string) error {
	m.history = append(m.history, name+" "+line)
	return os.WriteFile(m.mount.path("@ctl", name), []byte(line+"\n"), 0)
}

func (m *model) control(name, format string, args ...any) {
	m.t.Helper()
	m.must(m.tryControl(name, fmt.Sprintf(format, args...)))
}

// write adds input to the table in some way, and returns the rows that result.
func (m *model) write(v modelVersion) []modelRow {
	input := modelVersion{v.columns, m.newRows(v.columns)}
	staging := m.mount.path("@staging")
	switch m.rng.IntN(9) {
	case 0:
		m.control("commit", "%s --mode overwrite", m.stage(staging, input))
		return input.rows
	case 1:
		if len(m.table.Snapshot().PartitionColumns) == 0 {
			return m.write(v)
		}
		m.control("commit", "%s --mode overwrite-partitions", m.stage(staging, input))
		return append(slices.DeleteFunc(slices.Clone(v.rows), func(old modelRow) bool {
			return slices.ContainsFunc(input.rows, func(r modelRow) bool { return r["p"] == old["p"] })
		}), input.rows...)
	case 2, 3:
		byID := map[string]modelRow{}
		for _, row := range input.rows {
			byID[row["id"]] = row
		}
		input.rows = nil
		rows := slices.Clone(v.rows)
		for _, id := range slices.Sorted(maps.Keys(byID)) {
			input.rows = append(input.rows, byID[id])
			if !slices.ContainsFunc(v.rows, func(r modelRow) bool { return r["id"] == id }) {
				rows = append(rows, byID[id])
			}
		}
		for i, row := range rows {
			if newer, ok := byID[row["id"]]; ok {
				rows[i] = newer
			}
		}
		m.control("commit", "%s --mode upsert --key id", m.stage(staging, input))
		return rows
	case 4:
		run(m.t, "deltafs", "commit", m.table.Dir, m.home+"/"+m.stage(m.home, input))
	case 5:
		if len(v.rows) < 20 && len(v.rows) > 0 { // the table's own rows again, as Parquet
			m.serial++
			m.history = append(m.history, "cp @latest.parquet @append")
			run(m.t, "cp", m.mount.path("@latest.parquet"), m.mount.path("@append", fmt.Sprint(m.serial, ".parquet")))
			return slices.Concat(v.rows, v.rows)
		}
		fallthrough
	default:
		name := m.stage(staging, input)
		m.must(os.Rename(staging+"/"+name, m.mount.path("@append", name)))
	}
	return slices.Concat(v.rows, input.rows)
}

func (m *model) changeRows(v modelVersion) []modelRow {
	p := m.newPredicate()
	matching, rows := p.split(v.rows)
	if m.rng.IntN(2) == 0 {
		m.control("delete", `--where "%s"`, p.sql)
		return rows
	}
	m.control("update", `--where "%s" --set "n = id + 1" --set "p = 'x/y'"`, p.sql)
	for _, row := range matching {
		id, _ := strconv.Atoi(row["id"])
		row = maps.Clone(row)
		row["n"], row["p"] = strconv.Itoa(id+1), "x/y"
		rows = append(rows, row)
	}
	return rows
}

func (m *model) changeSchema(v modelVersion) modelVersion {
	m.serial++
	name, last := fmt.Sprint("c", m.serial), len(v.columns)-1
	next := modelVersion{slices.Clone(v.columns), v.rows}
	switch choice := m.rng.IntN(3); {
	case choice == 0 || !m.mapped || last < 4:
		m.control("alter", "--add-column '%s BIGINT'", name)
		next.columns = append(next.columns, modelColumn{name, name})
	case choice == 1:
		m.control("alter", "--rename-column %s=%s", v.columns[last].name, name)
		next.columns[last].name = name
	default:
		m.control("alter", "--drop-column %s", v.columns[last].name)
		next = modelVersion{columns: v.columns[:last]}
		for _, row := range v.rows {
			row = maps.Clone(row)
			delete(row, v.columns[last].born)
			next.rows = append(next.rows, row)
		}
	}
	return next
}

func (m *model) goBack(v modelVersion) modelVersion {
	if m.retained == len(m.versions)-1 {
		return v
	}
	n := m.retained + m.rng.IntN(len(m.versions)-1-m.retained)
	before, after := m.versions[n], m.versions[n+1]
	added, removed := minus(after.rows, before.rows), minus(before.rows, after.rows)
	sameColumns := slices.Equal(before.columns, v.columns) && slices.Equal(after.columns, v.columns)
	if len(added)+len(removed) == 0 || !sameColumns || m.reversed[n+1] || m.rng.IntN(3) == 0 {
		m.control("restore", "--version %d", n)
		for later := n + 1; later < len(m.versions); later++ {
			m.reversed[later] = true
		}
		return before
	}
	if len(minus(added, v.rows)) > 0 {
		if m.tryControl("restore", fmt.Sprint("--undo ", n+1)) == nil {
			m.must(fmt.Errorf("undid version %d, whose rows have since changed", n+1))
		}
		return v
	}
	m.control("restore", "--undo %d", n+1)
	m.reversed[n+1] = true
	return modelVersion{v.columns, append(minus(v.rows, added), removed...)}
}

func (m *model) step() {
	v := m.latest()
	switch choice := m.rng.IntN(20); {
	case choice < 7:
		v.rows = m.write(v)
	case choice < 11:
		v.rows = m.changeRows(v)
	case choice < 13:
		v = m.changeSchema(v)
	case choice < 15:
		v = m.goBack(v)
	case choice < 17:
		m.control("optimize", "%s", oneOf(m.rng, "run", "--zorder-by id,s"))
	case choice < 19:
		m.control("vacuum", "--retain 0 --force")
		m.retained = len(m.versions) - 1
	default:
		m.remount()
	}
	// An operation with nothing to do makes no version, and some make two.
	newest := int(m.table.Snapshot().Version)
	if newest < len(m.versions) && len(minus(v.rows, m.latest().rows))+len(minus(m.latest().rows, v.rows)) > 0 {
		m.must(fmt.Errorf("the rows should have changed, but the version is still %d", newest))
	}
	for len(m.versions) <= newest {
		m.versions = append(m.versions, v)
	}
}

// setting reads a number from the environment, for runs longer than the usual.
func setting(t *testing.T, name string, usual int) int {
	text, ok := os.LookupEnv(name)
	if !ok {
		return usual
	}
	n, err := strconv.Atoi(text)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return n
}

func TestModel(t *testing.T) {
	const stepsPerTable = 20
	first := setting(t, "DELTAFS_SEED", 0)
	for seed := first; seed < first+setting(t, "DELTAFS_STEPS", 120)/stepsPerTable; seed++ {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			m := newModel(t, uint64(seed))
			for range stepsPerTable {
				m.step()
				m.check()
			}
		})
	}
}
