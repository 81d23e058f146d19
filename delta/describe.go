package delta

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"deltafs/delta/schema"
)

// Description is a summary of one version of a table.
type Description struct {
	Location    string     `json:"location"`
	ID          string     `json:"id"`
	Name        string     `json:"name,omitempty"`
	Description string     `json:"description,omitempty"`
	Created     *time.Time `json:"created,omitempty"`
	Version     int64      `json:"version"`
	Timestamp   time.Time  `json:"timestamp"`

	Columns           []ColumnDescription `json:"columns"`
	Schema            json.RawMessage     `json:"schema"` // as the log spells it
	PartitionColumns  []string            `json:"partition_columns"`
	ClusteringColumns []string            `json:"clustering_columns,omitempty"`
	Properties        map[string]string   `json:"properties"`

	ReaderVersion int      `json:"reader_version"`
	WriterVersion int      `json:"writer_version"`
	Features      []string `json:"features"`
	ReadOnly      string   `json:"read_only,omitempty"` // why deltafs won't write to it

	Partitions  int    `json:"partitions"`
	Files       int    `json:"files"`
	Bytes       int64  `json:"bytes"`
	Rows        *int64 `json:"rows"`         // live ones; nil if a file has no statistics
	DeletedRows int64  `json:"deleted_rows"` // still stored, but hidden by deletion vectors
}

// ColumnDescription is a top-level column.
type ColumnDescription struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Nullable bool   `json:"nullable"`
	Comment  string `json:"comment,omitempty"`
}

// Describe summarises the snapshot from the log alone.
func (s *Snapshot) Describe(ctx context.Context) (Description, error) {
	d := Description{
		Location: s.Table.store.String(), ID: s.Metadata.ID, Name: s.Metadata.Name, Description: s.Metadata.Description,
		Version: s.Version, Columns: []ColumnDescription{}, Schema: json.RawMessage(s.Schema.JSON()),
		PartitionColumns: append([]string{}, s.PartitionColumns...), ClusteringColumns: s.ClusteringColumns(),
		Properties:    orEmpty(s.Metadata.Configuration),
		ReaderVersion: s.Protocol.MinReaderVersion, WriterVersion: s.Protocol.MinWriterVersion,
		Features:   append([]string{}, s.Protocol.Features()...),
		Partitions: len(s.Partitions()), Files: s.NumFiles(), Rows: new(int64),
	}
	var err error
	if d.Timestamp, err = s.Table.CommitTime(ctx, s.Version); err != nil {
		return d, err
	}
	if created := s.Metadata.CreatedTime; created != nil {
		d.Created = new(timeOf(*created))
	}
	if err := s.Protocol.checkCommits(); err != nil {
		d.ReadOnly = err.Error()
	}
	for _, field := range s.Schema.Fields {
		comment, _ := field.Text(schema.KeyComment)
		d.Columns = append(d.Columns, ColumnDescription{field.Name, field.Type.String(), field.Nullable, comment})
	}
	for f := range s.Files() {
		d.Bytes += f.Size
		if f.DV != nil {
			d.DeletedRows += f.DV.Cardinality
		}
		if d.Rows == nil {
			continue
		}
		rows, err := s.Rows(ctx, f)
		if err != nil {
			return d, err
		}
		if *d.Rows += rows; rows < 0 {
			d.Rows = nil
		}
	}
	if d.Rows != nil {
		*d.Rows -= d.DeletedRows
	}
	return d, nil
}

// ClusteringColumns names the columns of a clustered table, with dots between nested fields.
func (s *Snapshot) ClusteringColumns() (names []string) {
	var clustering struct{ ClusteringColumns [][]string }
	if domain, ok := s.Domain("delta.clustering"); !ok || json.Unmarshal([]byte(domain.Configuration), &clustering) != nil {
		return nil
	}
	for _, path := range clustering.ClusteringColumns {
		node := s.stats()
		for i, physical := range path {
			if node = node.byName[physical]; node == nil {
				break
			}
			path[i] = schema.Quote(node.field.Name)
		}
		names = append(names, strings.Join(path, "."))
	}
	return names
}
