package delta

import (
	"bytes"
	"encoding/json"
	"time"

	"deltafs/delta/dv"
	"deltafs/delta/store"
)

// Commit is the content of one version: the actions of one file in the log.
type Commit struct {
	Info     *CommitInfo
	Protocol *Protocol
	Metadata *Metadata
	Adds     []Add
	Removes  []Remove
	CDC      []CDC
	Txns     []SetTxn
	Domains  []Domain
}

// CommitInfo says who made a commit and why. Writers may put anything here,
// so parameters and metrics that aren't strings are kept as their JSON text.
type CommitInfo struct {
	InCommitTimestamp   *int64            `json:"inCommitTimestamp,omitempty"`
	Timestamp           int64             `json:"timestamp"`
	UserID              string            `json:"userId,omitempty"`
	UserName            string            `json:"userName,omitempty"`
	Operation           string            `json:"operation"`
	OperationParameters map[string]string `json:"operationParameters"`
	ReadVersion         *int64            `json:"readVersion,omitempty"`
	IsolationLevel      string            `json:"isolationLevel,omitempty"`
	IsBlindAppend       *bool             `json:"isBlindAppend,omitempty"`
	OperationMetrics    map[string]string `json:"operationMetrics,omitempty"`
	UserMetadata        string            `json:"userMetadata,omitempty"`
	Tags                map[string]string `json:"tags,omitempty"`
	EngineInfo          string            `json:"engineInfo,omitempty"`
	TxnID               string            `json:"txnId,omitempty"`
}

// Metadata is a table's identity, schema, partitioning and properties.
type Metadata struct {
	ID               string            `json:"id"`
	Name             string            `json:"name,omitempty"`
	Description      string            `json:"description,omitempty"`
	Format           Format            `json:"format"`
	SchemaString     string            `json:"schemaString"`
	PartitionColumns []string          `json:"partitionColumns"`
	Configuration    map[string]string `json:"configuration"`
	CreatedTime      *int64            `json:"createdTime,omitempty"`
}

// Format names the encoding of data files. An empty Provider means Parquet.
type Format struct {
	Provider string            `json:"provider"`
	Options  map[string]string `json:"options"`
}

// Add puts a data file, less the rows of its deletion vector, in the table.
// Its maps may be shared with other actions: replace them, never change them.
type Add struct {
	Path                    store.URI          `json:"path"`
	PartitionValues         map[string]*string `json:"partitionValues"`
	Size                    int64              `json:"size"`
	ModificationTime        int64              `json:"modificationTime"`
	DataChange              bool               `json:"dataChange"`
	Stats                   string             `json:"stats,omitempty"`
	Tags                    map[string]string  `json:"tags,omitempty"`
	DeletionVector          *dv.Descriptor     `json:"deletionVector,omitempty"`
	BaseRowID               *int64             `json:"baseRowId,omitempty"`
	DefaultRowCommitVersion *int64             `json:"defaultRowCommitVersion,omitempty"`
	ClusteringProvider      string             `json:"clusteringProvider,omitempty"`
}

// Remove takes out of the table the file with the same path and deletion vector.
type Remove struct {
	Path                    store.URI          `json:"path"`
	DeletionTimestamp       int64              `json:"deletionTimestamp,omitempty"`
	DataChange              bool               `json:"dataChange"`
	ExtendedFileMetadata    bool               `json:"extendedFileMetadata,omitempty"`
	PartitionValues         map[string]*string `json:"partitionValues,omitzero"`
	Size                    *int64             `json:"size,omitempty"`
	Stats                   string             `json:"stats,omitempty"`
	Tags                    map[string]string  `json:"tags,omitempty"`
	DeletionVector          *dv.Descriptor     `json:"deletionVector,omitempty"`
	BaseRowID               *int64             `json:"baseRowId,omitempty"`
	DefaultRowCommitVersion *int64             `json:"defaultRowCommitVersion,omitempty"`
}

// CDC names a file of change data.
type CDC struct {
	Path            store.URI          `json:"path"`
	PartitionValues map[string]*string `json:"partitionValues"`
	Size            int64              `json:"size"`
	DataChange      bool               `json:"dataChange"`
	Tags            map[string]string  `json:"tags,omitempty"`
}

// SetTxn records how far an application has got, so that its writes can be repeated safely.
type SetTxn struct {
	AppID       string `json:"appId"`
	Version     int64  `json:"version"`
	LastUpdated *int64 `json:"lastUpdated,omitempty"`
}

// Domain is the configuration of one named part of a table's metadata.
type Domain struct {
	Domain        string `json:"domain"`
	Configuration string `json:"configuration"`
	Removed       bool   `json:"removed"`
}

// ID identifies the logical file that a adds.
func (a Add) ID() FileID { return fileID(a.Path, a.DeletionVector) }

// ID identifies the logical file that r removes.
func (r Remove) ID() FileID { return fileID(r.Path, r.DeletionVector) }

// Remove returns the action that undoes a. It repeats the path as a spells it,
// since other engines compare spellings.
func (a Add) Remove(now time.Time, dataChange bool) Remove {
	return Remove{
		Path:                    a.Path,
		DeletionTimestamp:       now.UnixMilli(),
		DataChange:              dataChange,
		ExtendedFileMetadata:    true,
		PartitionValues:         orEmpty(a.PartitionValues),
		Size:                    &a.Size,
		Stats:                   a.Stats,
		Tags:                    a.Tags,
		DeletionVector:          a.DeletionVector,
		BaseRowID:               a.BaseRowID,
		DefaultRowCommitVersion: a.DefaultRowCommitVersion,
	}
}

// Encode returns the commit's file: one action to a line, Info first.
// Required maps and lists that are nil are written empty.
func (c *Commit) Encode() []byte {
	var file bytes.Buffer
	encoder := json.NewEncoder(&file)
	encoder.SetEscapeHTML(false)
	line := func(name string, action any) {
		if err := encoder.Encode(map[string]any{name: action}); err != nil {
			panic(err) // actions hold only strings, integers and booleans
		}
	}
	if c.Info != nil {
		info := *c.Info
		info.OperationParameters = orEmpty(info.OperationParameters)
		line("commitInfo", info)
	}
	if c.Protocol != nil {
		line("protocol", c.Protocol.complete())
	}
	if c.Metadata != nil {
		line("metaData", c.Metadata.complete())
	}
	for _, txn := range c.Txns {
		line("txn", txn)
	}
	for _, domain := range c.Domains {
		line("domainMetadata", domain)
	}
	for _, remove := range c.Removes {
		line("remove", remove)
	}
	for _, add := range c.Adds {
		add.PartitionValues = orEmpty(add.PartitionValues)
		line("add", add)
	}
	for _, cdc := range c.CDC {
		cdc.PartitionValues = orEmpty(cdc.PartitionValues)
		line("cdc", cdc)
	}
	return file.Bytes()
}

// complete fills in what the protocol requires to be present.
func (m Metadata) complete() Metadata {
	if m.Format.Provider == "" {
		m.Format.Provider = "parquet"
	}
	m.Format.Options = orEmpty(m.Format.Options)
	m.Configuration = orEmpty(m.Configuration)
	m.PartitionColumns = append([]string{}, m.PartitionColumns...)
	return m
}

func orEmpty[V any](m map[string]V) map[string]V {
	if m == nil {
		return map[string]V{}
	}
	return m
}
