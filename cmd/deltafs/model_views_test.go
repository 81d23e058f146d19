package main

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/xuri/excelize/v2"
)

// check compares every view of every retained version with the model.
func (m *model) check() {
	m.t.Helper()
	newest := len(m.versions) - 1
	for n := m.retained; n <= newest; n++ {
		v, dir := m.versions[n], fmt.Sprint("@v/", n)
		for _, form := range []string{"", ".parquet", ".jsonl", ".csv"} {
			m.must(m.compare(dir+form, v))
		}
		p := m.newPredicate()
		matching, _ := p.split(v.rows)
		m.must(m.compare(dir+"/@where/"+p.sql+oneOf(m.rng, ".parquet", ".jsonl"), modelVersion{v.columns, matching}))
		if n > m.retained {
			before, form := m.versions[n-1], oneOf(m.rng, "", ".parquet", ".jsonl")
			m.must(m.compare(fmt.Sprintf("@diff/%d/added%s", n, form), modelVersion{v.columns, minus(v.rows, before.rows)}))
			m.must(m.compare(fmt.Sprintf("@diff/%d/removed%s", n, form), modelVersion{before.columns, minus(before.rows, v.rows)}))
		}
	}
	first, last := m.versions[m.retained], m.latest()
	if m.retained < newest {
		m.must(m.compare(fmt.Sprintf("@diff/%d..%d/added.jsonl", m.retained, newest), modelVersion{last.columns, minus(last.rows, first.rows)}))
	}
	times, err := os.ReadDir(m.mount.path("@ts"))
	m.must(err)
	for _, name := range []string{"@latest", "@latest.parquet", "@latest.xlsx", "@ts/" + times[len(times)-1].Name()} {
		m.must(m.compare(name, last))
	}
	// A vacuumed version may fail, but it may not give other rows.
	n := m.rng.IntN(m.retained + 1)
	if err := m.compare(fmt.Sprint("@v/", n, oneOf(m.rng, "", ".parquet", ".csv")), m.versions[n]); errors.Is(err, errOtherRows) {
		m.must(err)
	}
}

var errOtherRows = errors.New("other rows than the model's")

func (m *model) compare(name string, want modelVersion) error {
	got, err := readView(m.mount.path(name))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	// The libraries that read these forms can't tell an empty string from a null.
	lossy := strings.HasSuffix(name, ".csv") || strings.HasSuffix(name, ".xlsx")
	var named []modelRow
	for _, row := range want.rows {
		shown := modelRow{}
		for _, c := range want.columns {
			if value, ok := row[c.born]; ok && (value != "" || !lossy) {
				shown[c.name] = value
			}
		}
		named = append(named, shown)
	}
	if extra, missing := minus(got, named), minus(named, got); len(extra)+len(missing) > 0 {
		return fmt.Errorf("%s has %w: extra %q, missing %q", name, errOtherRows, extra, missing)
	}
	return nil
}

// readView reads a directory or file with none of deltafs's own decoders.
func readView(root string) (rows []modelRow, err error) {
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if info.Size() != int64(len(data)) {
			return fmt.Errorf("%w: %s has %d bytes, but stat said %d", errOtherRows, path, len(data), info.Size())
		}
		found, err := viewReaders[filepath.Ext(path)](data)
		if text, ok := strings.CutPrefix(filepath.Base(filepath.Dir(path)), "p="); ok && text != "__HIVE_DEFAULT_PARTITION__" {
			for _, row := range found {
				row["p"], _ = url.PathUnescape(text)
			}
		}
		rows = append(rows, found...)
		return err
	})
	return rows, err
}

var viewReaders = map[string]func([]byte) ([]modelRow, error){
	".parquet": func(data []byte) (rows []modelRow, err error) {
		file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			return nil, err
		}
		for _, group := range file.RowGroups() {
			reader := group.Rows()
			defer reader.Close()
			for buffer := make([]parquet.Row, 1); ; {
				n, err := reader.ReadRows(buffer)
				if n > 0 {
					row := modelRow{}
					for _, value := range slices.DeleteFunc(buffer[0], parquet.Value.IsNull) {
						row[file.Schema().Columns()[value.Column()][0]] = value.String()
					}
					rows = append(rows, row)
				}
				if err == io.EOF {
					break
				} else if err != nil {
					return nil, err
				}
			}
		}
		return rows, nil
	},
	".jsonl": func(data []byte) (rows []modelRow, err error) {
		for line := range bytes.Lines(data) {
			var object map[string]any
			if err := json.Unmarshal(line, &object); err != nil {
				return nil, err
			}
			maps.DeleteFunc(object, func(_ string, value any) bool { return value == nil })
			row := modelRow{}
			for name, value := range object {
				row[name] = fmt.Sprint(value)
			}
			rows = append(rows, row)
		}
		return rows, nil
	},
	".csv": func(data []byte) ([]modelRow, error) {
		return underHeader(csv.NewReader(bytes.NewReader(data)).ReadAll())
	},
	".xlsx": func(data []byte) ([]modelRow, error) {
		book, err := excelize.OpenReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		defer book.Close()
		return underHeader(book.GetRows(book.GetSheetName(0)))
	},
}

func underHeader(records [][]string, err error) (rows []modelRow, _ error) {
	for _, record := range records[min(1, len(records)):] {
		row := modelRow{}
		for i, value := range record {
			if value != "" {
				row[records[0][i]] = value
			}
		}
		rows = append(rows, row)
	}
	return rows, err
}
