package delta

import (
	"bytes"
	"encoding/json"
	"io"

	"github.com/go-faster/jx"

	"deltafs/delta/store"
)

// A change is what a commit or a checkpoint does to a ledger.
type change struct {
	table    Commit // only the actions that concern no file
	segments []*segment
	removes  []removal
	sidecars []store.Object
}

func (c *change) adds() (n int) {
	for _, s := range c.segments {
		n += s.rows()
	}
	return n
}

// A removal keeps its place among the adds: as in Spark, should a commit both
// add and remove a file, the later line wins.
type removal struct {
	id    FileID
	after int32 // how many adds come before it
}

// scanChange reads a commit or a JSON checkpoint, skipping the details of its files.
func scanChange(r io.Reader) (*change, error) {
	c, b := &change{}, newSegmentBuilder()
	var f fileAction
	var adds int32
	err := scanActions(r, func(d *jx.Decoder, name []byte) (err error) {
		switch string(name) {
		case "add":
			err = f.decode(d, true, false)
			b.add(&f, adds)
			adds++
		case "remove":
			err = f.decode(d, false, false)
			c.removes = append(c.removes, removal{fileID(store.URI(f.path), f.dv), adds})
		default:
			err = c.decodeAction(d, name)
		}
		return err
	})
	c.segments = b.finish()
	return c, err
}

// decodeAction reads an action that concerns no data file.
func (c *change) decodeAction(d *jx.Decoder, name []byte) error {
	if string(name) != "sidecar" {
		return c.table.decodeTableAction(d, name)
	}
	s, err := decodeStruct[sidecar](d)
	c.sidecars = append(c.sidecars, sidecarObject(*s))
	return err
}

// changeOf is scanChange for a commit that is already in memory.
func changeOf(c *Commit) (*change, error) {
	result := &change{table: Commit{Protocol: c.Protocol, Metadata: c.Metadata, Txns: c.Txns, Domains: c.Domains}}
	for _, remove := range c.Removes {
		result.removes = append(result.removes, removal{id: remove.ID()})
	}
	b := newSegmentBuilder()
	var details detailBuilder
	var values bytes.Buffer
	encoder := json.NewEncoder(&values)
	for i, add := range c.Adds {
		values.Reset()
		if err := encoder.Encode(orEmpty(add.PartitionValues)); err != nil {
			return nil, err
		}
		f := fileAction{
			path: []byte(add.Path), partitionValues: bytes.TrimSpace(values.Bytes()),
			size: add.Size, modTime: add.ModificationTime, dv: add.DeletionVector, stats: []byte(add.Stats),
			rare: rare{add.Tags, add.BaseRowID, add.DefaultRowCommitVersion, add.ClusteringProvider},
		}
		b.add(&f, int32(i))
		details.add(&f)
	}
	result.segments = b.finish()
	setOrigin(result.segments, loadedOrigin(details.finish()))
	return result, nil
}
