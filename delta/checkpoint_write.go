package delta

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"uuid"

	"deltafs/delta/fault"
	"deltafs/delta/schema"
	"deltafs/delta/store"
)

const (
	checkpointGroupRows = 1 << 16 // small enough for readers to spread over cores, and to load statistics piecemeal
	sidecarRows         = 1 << 19
)

// Checkpoint describes a checkpoint that was asked for.
type Checkpoint struct {
	Version    int64     `json:"version"`
	Path       store.Key `json:"path"`
	V2         bool      `json:"v2"`
	Existed    bool      `json:"existed"` // a sound one was already there, which the counts below don't describe
	Files      int64     `json:"files"`
	Tombstones int64     `json:"tombstones"`
	Sidecars   int       `json:"sidecars"`
	Actions    int64     `json:"actions"`
	Bytes      int64     `json:"bytes"`
}

// CheckpointDue reports whether s's version falls on the table's checkpoint interval.
func (s *Snapshot) CheckpointDue() bool {
	return s.Version > 0 && s.Version%s.Config.CheckpointInterval == 0 && s.Version >= s.Config.ProtectedCheckpoint
}

// CheckpointIfDue writes a checkpoint if one is due at s.
func (t *Table) CheckpointIfDue(ctx context.Context, s *Snapshot) error {
	if !s.CheckpointDue() {
		return nil
	}
	_, err := t.WriteCheckpoint(ctx, s)
	return err
}

// WriteCheckpoint records the whole state of s in one checkpoint, less expired
// tombstones and application ids, and points _last_checkpoint at it. The file has
// the classic name, so racing writers agree on one; if the table asks for V2, it
// has that form, with the file actions in sidecars. A damaged one is replaced.
func (t *Table) WriteCheckpoint(ctx context.Context, s *Snapshot) (Checkpoint, error) {
	if err := s.CheckMaintainable(); err != nil {
		return Checkpoint{}, err
	}
	if s.Version < s.Config.ProtectedCheckpoint {
		return Checkpoint{}, fault.New(fault.Unsupported, "%s: the table protects its history below version %d from new checkpoints", s, s.Config.ProtectedCheckpoint)
	}
	result, err := s.writeCheckpoint(ctx, false)
	if errors.Is(err, errDamagedInPlace) {
		result, err = s.writeCheckpoint(ctx, true)
	}
	if err != nil {
		return Checkpoint{}, fmt.Errorf("write a checkpoint: %w", err)
	}
	return result, t.pointAt(ctx, result)
}

var errDamagedInPlace = errors.New("a damaged checkpoint has the name")

func (s *Snapshot) writeCheckpoint(ctx context.Context, replace bool) (Checkpoint, error) {
	w := &checkpointWriter{}
	defer func() { w.abort() }()
	err := s.readState(ctx, func(read stateReader) error {
		w.abort()
		w = &checkpointWriter{Snapshot: s, ctx: ctx, now: time.Now()}
		w.result = Checkpoint{Version: s.Version, Path: versionPrefix(s.Version) + classicSuffix, V2: s.Config.V2Checkpoints}
		if found, err := w.findExisting(); found || err != nil {
			return err
		}
		return w.write(read, replace)
	})
	if err == nil && !w.result.Existed {
		err = w.publish()
	}
	return w.result, err
}

type checkpointWriter struct {
	*Snapshot
	ctx           context.Context
	now           time.Time
	result        Checkpoint
	main, sidecar *actionFile
}

// abort discards whatever is unfinished.
func (w *checkpointWriter) abort() {
	for _, f := range []*actionFile{w.main, w.sidecar} {
		if f != nil {
			f.abort()
		}
	}
}

// findExisting looks among the listed checkpoints of the version for one that can be read.
func (w *checkpointWriter) findExisting() (bool, error) {
	l := w.Table.known()
	if l == nil {
		return false, errRecreated(w.Snapshot)
	}
	for _, from := range l.starts(w.Version) {
		if from.version != w.Version {
			break
		}
		if _, err := w.Table.readCheckpoint(w.ctx, from.checkpoint); isDamage(err) {
			continue
		} else if err != nil {
			return false, err
		}
		w.result = Checkpoint{Version: w.Version, Path: from.checkpoint.parts[0].Key, Existed: true}
		return true, nil
	}
	return false, nil
}

func (w *checkpointWriter) write(read stateReader, replace bool) error {
	actions := w.checkpointSchema()
	if !w.result.V2 {
		actions = actions.Without([]string{"checkpointMetadata", "sidecar"})
	}
	out, err := w.Table.store.Stream(w.ctx, w.result.Path, replace)
	if err != nil {
		return err
	}
	w.main = newActionFile(actions, out)
	err = w.writeTableActions(w.main)
	if err == nil && w.result.V2 {
		err = w.writeSidecars(read)
	} else if err == nil {
		err = w.writeFileActions(read, actions, func() (*actionFile, error) { return w.main, nil })
	}
	if err == nil {
		_, err = w.finish(w.main)
	}
	return err
}

func (w *checkpointWriter) finish(f *actionFile) (size int64, err error) {
	size, err = f.close()
	w.result.Actions += f.rows
	w.result.Bytes += size
	return size, err
}

func (w *checkpointWriter) writeTableActions(f *actionFile) error {
	err := errors.Join(f.putAction("protocol", w.Protocol.complete()), f.putAction("metaData", w.Metadata.complete()))
	if w.result.V2 {
		err = errors.Join(err, f.putAction("checkpointMetadata", map[string]int64{"version": w.Version}))
	}
	for _, txn := range w.Txns() {
		if retention := w.Config.TxnRetention; retention < 0 || txn.LastUpdated != nil && *txn.LastUpdated > w.now.Add(-retention).UnixMilli() {
			err = errors.Join(err, f.putAction("txn", txn))
		}
	}
	for _, domain := range w.Domains() {
		err = errors.Join(err, f.putAction("domainMetadata", domain))
	}
	return errors.Join(err, f.flush())
}

// writeFileActions puts each live file and unexpired tombstone in the file that next returns.
func (w *checkpointWriter) writeFileActions(read stateReader, actions *schema.Schema, next func() (*actionFile, error)) error {
	writer := func(action string, count *int64) func(*fileAction) error {
		encoder := fileEncoder{fileLeavesOf(actions, action), w.Definition, map[string]*encodedPartition{}}
		return func(a *fileAction) error {
			f, err := next()
			if err != nil {
				return err
			}
			*count++
			return f.put(action, func(b *rowBuilder) error { return encoder.encode(b, a) })
		}
	}
	writeRemove, cutoff := writer("remove", &w.result.Tombstones), w.now.Add(-w.Config.FileRetention).UnixMilli()
	err := read(fileVisitor{
		add: writer("add", &w.result.Files),
		remove: func(a *fileAction) error {
			if a.deletedAt < cutoff {
				return nil
			}
			return writeRemove(a)
		},
		copyGroup: groupCopier{w, next}.copy,
	})
	if err == nil && w.result.Files != int64(w.NumFiles()) {
		return fault.New(fault.Corrupt, "the log now gives %d of the version's %d files", w.result.Files, w.NumFiles())
	}
	return err
}

// writeSidecars stores the file actions, and names their files in the main one.
// Those of a checkpoint that is never finished are left for vacuum.
func (w *checkpointWriter) writeSidecars(read stateReader) error {
	all := w.main.schema
	actions := all.Select([]int{all.Index("add"), all.Index("remove")})
	var name string
	start := func() error {
		name = uuid.NewV4().String() + ".parquet"
		out, err := w.Table.store.Stream(w.ctx, sidecarDir+"/"+store.Key(name), true)
		if err == nil {
			w.sidecar = newActionFile(actions, out)
		}
		return err
	}
	save := func() error {
		size, err := w.finish(w.sidecar)
		if err != nil {
			return err
		}
		if err := w.sidecar.out.Commit(); err != nil {
			return err
		}
		w.result.Sidecars++
		return w.main.putAction("sidecar", sidecar{store.URI(name), size, w.now.UnixMilli()})
	}
	if err := start(); err != nil {
		return err
	}
	err := w.writeFileActions(read, actions, func() (_ *actionFile, err error) {
		if w.sidecar.rows >= sidecarRows {
			if err = save(); err == nil {
				err = start()
			}
		}
		return w.sidecar, err
	})
	if err != nil {
		return err
	}
	return save()
}

// publish stores the checkpoint, unless another writer has got there first.
func (w *checkpointWriter) publish() error {
	t, key := w.Table, w.result.Path
	if l, err := t.refresh(w.ctx); err != nil {
		return err
	} else if l.generation != w.generation {
		return errRecreated(w.Snapshot)
	}
	err := w.main.out.Commit()
	if errors.Is(err, fault.Exists) {
		var there store.Object
		if there, err = t.store.Stat(w.ctx, key); err != nil {
			return err
		}
		if _, err = t.readCheckpoint(w.ctx, &checkpoint{w.Version, []store.Object{there}}); err == nil {
			w.result = Checkpoint{Version: w.Version, Path: key, Existed: true}
		} else if errors.Is(err, fault.Corrupt) || errors.Is(err, fault.NotFound) {
			err = errDamagedInPlace
		}
	}
	if err != nil {
		return err
	}
	return t.noteCheckpoint(w.ctx, w.Version)
}

// lastCheckpoint is the content of _last_checkpoint.
type lastCheckpoint struct {
	Version       int64  `json:"version"`
	Size          int64  `json:"size"`
	Parts         int    `json:"parts,omitempty"`
	SizeInBytes   int64  `json:"sizeInBytes,omitempty"`
	NumOfAddFiles *int64 `json:"numOfAddFiles,omitempty"`
}

// pointAt updates _last_checkpoint, unless that names a checkpoint at least as new.
func (t *Table) pointAt(ctx context.Context, c Checkpoint) error {
	hint, err := checkpointHint(ctx, t.store)
	if err != nil || hint == c.Version && c.Existed {
		return err
	}
	if hint > c.Version {
		if latest, err := t.Refresh(ctx); err != nil || hint <= latest {
			return err
		}
	}
	last := lastCheckpoint{Version: c.Version, Size: c.Actions, SizeInBytes: c.Bytes, NumOfAddFiles: &c.Files}
	if c.Existed {
		last = lastCheckpoint{Version: c.Version, Size: -1} // as Spark records an unknown size
		_, suffix, _ := splitLogKey(c.Path)
		if _, parts := checkpointPart(suffix); parts > 1 {
			last.Parts = parts
		}
	}
	data, err := json.Marshal(last)
	if err != nil {
		return err
	}
	return t.store.Put(ctx, lastCheckpointKey, append(data, '\n'))
}
