package delta

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"

	"github.com/go-faster/jx"

	"deltafs/delta/dv"
	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// MaxLineSize is the most bytes that one action in the log may take.
const MaxLineSize = 64 << 20

var lineBuffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

// errEnough, from a callback, ends a scan early and without error.
var errEnough = errors.New("enough")

// scanActions calls visit with each action of a JSON log file, by name and with
// d at its value, which visit must consume. Bytes from d last only for the call.
func scanActions(r io.Reader, visit func(d *jx.Decoder, name []byte) error) (err error) {
	defer fault.Recover(&err, "the JSON")
	buffer := lineBuffers.Get().(*[128 << 10]byte)
	defer lineBuffers.Put(buffer)
	lines := bufio.NewScanner(r)
	lines.Buffer(buffer[:], MaxLineSize)
	action := func(d *jx.Decoder, name []byte) error {
		if d.Next() == jx.Null {
			return d.Null()
		}
		return visit(d, name)
	}
	var d jx.Decoder
	number, empty := 0, true
	for lines.Scan() && lines.Err() == nil {
		number++
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		empty = false
		d.ResetBytes(line)
		err := d.ObjBytes(action)
		if err == nil && !errors.Is(d.Skip(), io.EOF) {
			err = errors.New("text follows the action")
		}
		if errors.Is(err, errEnough) {
			return nil
		} else if err != nil {
			return fault.New(fault.Corrupt, "line %d is damaged or cut off: %v", number, innermost(err))
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fault.New(fault.TooLarge, "line %d is longer than the limit of %d MiB", number+1, MaxLineSize>>20)
	case err == nil && empty:
		return fault.New(fault.Corrupt, "it is empty, so it was cut off")
	default:
		return err
	}
}

// innermost drops the decoder's account of its own call stack.
func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// ParseCommit reads a commit's file. Unknown actions and fields are ignored.
func ParseCommit(data []byte) (*Commit, error) { return parseCommit(bytes.NewReader(data)) }

func parseCommit(r io.Reader) (*Commit, error) {
	c := &Commit{}
	var f fileAction
	partitions := partitionMaps{}
	err := scanActions(r, func(d *jx.Decoder, name []byte) (err error) {
		kind := string(name)
		switch kind {
		case "commitInfo":
			c.Info, err = decodeInfo(d)
			return err
		case "add", "remove", "cdc":
		default:
			return c.decodeTableAction(d, name)
		}
		if err := f.decode(d, kind == "add", true); err != nil {
			return err
		}
		values, err := partitions.get(f.partitionValues)
		switch kind {
		case "add":
			c.Adds = append(c.Adds, f.add(values))
		case "remove":
			c.Removes = append(c.Removes, f.remove(values))
		default:
			c.CDC = append(c.CDC, CDC{store.URI(f.path), values, f.size, f.dataChange, f.tags})
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// decodeTableAction reads an action that concerns no file, or skips an unknown one.
func (c *Commit) decodeTableAction(d *jx.Decoder, name []byte) (err error) {
	switch string(name) {
	case "protocol":
		c.Protocol, err = decodeStruct[Protocol](d)
	case "metaData":
		c.Metadata, err = decodeStruct[Metadata](d)
	case "txn":
		var txn *SetTxn
		txn, err = decodeStruct[SetTxn](d)
		c.Txns = append(c.Txns, *txn)
	case "domainMetadata":
		var domain *Domain
		domain, err = decodeStruct[Domain](d)
		c.Domains = append(c.Domains, *domain)
	default:
		err = d.Skip()
	}
	return err
}

// decodeStruct reads a rare value by its tags. The result is never nil.
func decodeStruct[T any](d *jx.Decoder) (*T, error) {
	value := new(T)
	raw, err := d.Raw()
	if err != nil {
		return value, err
	}
	return value, json.Unmarshal(raw, value)
}

// fileAction is the fields of an add, remove, cdc or sidecar action. Its byte
// slices are reused by the next decode.
type fileAction struct {
	path, partitionValues []byte
	size                  int64 // -1 if absent
	modTime, deletedAt    int64
	dataChange, extended  bool
	dv                    *dv.Descriptor
	stats                 []byte
	rare
}

// rare is the fields of a file action that most tables lack.
type rare struct {
	tags                     map[string]string
	baseRowID, commitVersion *int64
	clusteringProvider       string
}

// decode reads one action; unless whole, only what a listing needs.
func (f *fileAction) decode(d *jx.Decoder, needsSize, whole bool) error {
	*f = fileAction{path: f.path[:0], stats: f.stats[:0], size: -1}
	err := d.ObjBytes(func(d *jx.Decoder, key []byte) (err error) {
		if d.Next() == jx.Null {
			return d.Null()
		}
		switch string(key) {
		case "path":
			f.path, err = d.StrAppend(f.path[:0])
		case "partitionValues":
			f.partitionValues, err = d.Raw()
		case "size":
			f.size, err = d.Int64()
		case "modificationTime":
			f.modTime, err = d.Int64()
		case "deletionTimestamp":
			f.deletedAt, err = d.Int64()
		case "deletionVector":
			f.dv, err = decodeStruct[dv.Descriptor](d)
		default:
			if !whole {
				return d.Skip()
			}
			return f.decodeDetail(d, key)
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case len(f.path) == 0:
		return errors.New("a file action has no path")
	case needsSize && f.size < 0:
		return fmt.Errorf("file %q has no size", f.path)
	default:
		return nil
	}
}

func (f *fileAction) decodeDetail(d *jx.Decoder, key []byte) (err error) {
	switch string(key) {
	case "stats":
		f.stats, err = d.StrAppend(f.stats[:0])
	case "dataChange":
		f.dataChange, err = d.Bool()
	case "extendedFileMetadata":
		f.extended, err = d.Bool()
	case "tags":
		f.tags, err = decodeTexts(d)
	case "baseRowId":
		f.baseRowID = new(int64)
		*f.baseRowID, err = d.Int64()
	case "defaultRowCommitVersion":
		f.commitVersion = new(int64)
		*f.commitVersion, err = d.Int64()
	case "clusteringProvider":
		f.clusteringProvider, err = d.Str()
	default:
		err = d.Skip()
	}
	return err
}

func (f *fileAction) add(partitionValues map[string]*string) Add {
	return Add{
		Path: store.URI(f.path), PartitionValues: partitionValues, Size: f.size, ModificationTime: f.modTime,
		DataChange: f.dataChange, Stats: string(f.stats), Tags: f.tags, DeletionVector: f.dv,
		BaseRowID: f.baseRowID, DefaultRowCommitVersion: f.commitVersion, ClusteringProvider: f.clusteringProvider,
	}
}

func (f *fileAction) remove(partitionValues map[string]*string) Remove {
	r := Remove{
		Path: store.URI(f.path), DeletionTimestamp: f.deletedAt, DataChange: f.dataChange, ExtendedFileMetadata: f.extended,
		PartitionValues: partitionValues, Stats: string(f.stats), Tags: f.tags, DeletionVector: f.dv,
		BaseRowID: f.baseRowID, DefaultRowCommitVersion: f.commitVersion,
	}
	if f.size >= 0 {
		r.Size = new(f.size)
	}
	return r
}

// partitionMaps decodes each spelling of partitionValues once.
type partitionMaps map[string]map[string]*string

func (p partitionMaps) get(text []byte) (map[string]*string, error) {
	values, ok := p[string(text)]
	if ok {
		return values, nil
	}
	values, err := decodePartitionValues(text)
	p[string(text)] = values
	return values, err
}

// decodePartitionValues gives nil for no text.
func decodePartitionValues(text []byte) (map[string]*string, error) {
	if len(text) == 0 {
		return nil, nil
	}
	values := map[string]*string{}
	return values, jx.DecodeBytes(text).Obj(func(d *jx.Decoder, name string) error {
		if d.Next() == jx.Null {
			values[name] = nil
			return d.Null()
		}
		value, err := decodeText(d)
		values[name] = &value
		return err
	})
}

// decodeText reads a string, or the JSON of any other value.
func decodeText(d *jx.Decoder) (string, error) {
	switch d.Next() {
	case jx.String:
		return d.Str()
	case jx.Null:
		return "", d.Null()
	default:
		raw, err := d.Raw()
		return string(raw), err
	}
}

// decodeTexts reads an object's values as decodeText does. Anything else gives nil.
func decodeTexts(d *jx.Decoder) (map[string]string, error) {
	if d.Next() != jx.Object {
		return nil, d.Skip()
	}
	texts := map[string]string{}
	return texts, d.Obj(func(d *jx.Decoder, key string) (err error) {
		texts[key], err = decodeText(d)
		return err
	})
}

// decodeInfo takes what it can from a commitInfo, which may be any JSON.
func decodeInfo(d *jx.Decoder) (*CommitInfo, error) {
	info := &CommitInfo{}
	if d.Next() != jx.Object {
		return info, d.Skip()
	}
	texts := map[string]string{}
	err := d.Obj(func(d *jx.Decoder, key string) (err error) {
		switch key {
		case "operationParameters":
			info.OperationParameters, err = decodeTexts(d)
		case "operationMetrics":
			info.OperationMetrics, err = decodeTexts(d)
		case "tags":
			info.Tags, err = decodeTexts(d)
		default:
			texts[key], err = decodeText(d)
		}
		return err
	})
	number := func(key string) *int64 {
		if n, err := strconv.ParseInt(texts[key], 10, 64); err == nil {
			return &n
		}
		return nil
	}
	info.InCommitTimestamp, info.ReadVersion = number("inCommitTimestamp"), number("readVersion")
	if timestamp := number("timestamp"); timestamp != nil {
		info.Timestamp = *timestamp
	}
	if blind, err := parseFlag(texts["isBlindAppend"]); err == nil {
		info.IsBlindAppend = &blind
	}
	info.UserID, info.UserName, info.UserMetadata = texts["userId"], texts["userName"], texts["userMetadata"]
	info.Operation, info.IsolationLevel = texts["operation"], texts["isolationLevel"]
	info.EngineInfo, info.TxnID = texts["engineInfo"], texts["txnId"]
	return info, err
}
