package main

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// Each kind of damage fails version 2 with its cause named, and leaves version 1 readable.
func TestMountOfADamagedTable(t *testing.T) {
	const lastFile = "p=b/part-2-2.parquet"
	rewrite := func(o *outsider, actions ...action) {
		o.version--
		o.commit(actions...)
	}
	cut := func(o *outsider, name string, keep func(size int) int) {
		data, err := os.ReadFile(filepath.Join(o.dir, name))
		noError(o.t, err)
		o.put(name, data[:keep(len(data))], firstCommitTime)
	}
	for name, c := range map[string]struct {
		damage func(*outsider)
		errno  syscall.Errno
		cause  string
	}{
		"a gap in the log": {func(o *outsider) {
			noError(o.t, os.Rename(filepath.Join(o.dir, commitName(2)), filepath.Join(o.dir, commitName(3))))
		}, syscall.EIO, "00000000000000000002.json is missing"},
		"a cut-off commit": {func(o *outsider) {
			cut(o, commitName(2), func(size int) int { return size - 20 })
		}, syscall.EIO, "00000000000000000002.json"},
		"a damaged checkpoint": {func(o *outsider) {
			noError(o.t, os.Rename(filepath.Join(o.dir, commitName(2)), filepath.Join(o.dir, "_delta_log/00000000000000000002.checkpoint.parquet")))
			o.commit()
		}, syscall.EIO, "00000000000000000002.checkpoint.parquet"},
		"an unknown reader feature": {func(o *outsider) {
			features := []string{"teleportation"}
			rewrite(o, action{"protocol": action{"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}})
		}, syscall.EOPNOTSUPP, "teleportation"},
		"a damaged deletion vector": {func(o *outsider) {
			features := []string{"deletionVectors"}
			add := o.add("a", 5, 6)
			add["add"].(action)["deletionVector"] = action{
				"storageType": "p", "pathOrInlineDv": "file://" + o.dir + "/vector.bin", "offset": 1, "sizeInBytes": 34, "cardinality": 1,
			}
			o.put("vector.bin", append([]byte{1, 0, 0, 0, 34}, make([]byte, 38)...), firstCommitTime)
			rewrite(o, action{"protocol": action{"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}}, add)
		}, syscall.EIO, "vector.bin"},
		"a damaged footer": {func(o *outsider) {
			data, err := os.ReadFile(filepath.Join(o.dir, lastFile))
			noError(o.t, err)
			copy(data[len(data)-8-int(binary.LittleEndian.Uint32(data[len(data)-8:])):], "not a footer")
			o.put(lastFile, data, firstCommitTime)
		}, syscall.EIO, "part-2-2.parquet"},
		"a cut-off data file": {func(o *outsider) {
			cut(o, lastFile, func(size int) int { return size / 2 })
		}, syscall.EIO, "part-2-2.parquet"},
		"a vacuumed file": {func(o *outsider) {
			noError(o.t, os.Remove(filepath.Join(o.dir, lastFile)))
		}, syscall.ENODATA, "vacuum"},
	} {
		t.Run(name, func(t *testing.T) {
			o := threeVersions(t)
			c.damage(o)
			d := mount(t, o.dir)
			for _, path := range []string{"@latest", "@latest.csv", "@latest.parquet"} {
				wantExplained(t, d, path, c.errno, c.cause)
			}
			if ids, err := idsAt(d.path("@v/2")); err == nil {
				t.Errorf("@v/2 has ids %v", ids)
			}
			wantIDsAt(t, d.path("@v/1"), 1, 2, 3)
		})
	}
}

func TestMountListsWithoutDataFiles(t *testing.T) {
	o := threeVersions(t)
	o.commit(o.metadata("added")) // so that every size takes a footer
	noError(t, os.RemoveAll(filepath.Join(o.dir, "p=b")))
	d := mount(t, o.dir)
	wantOutput(t, "part-1-1.parquet part-2-2.parquet", "find", d.path("@latest/p=b"), "-name", "*.parquet", "-printf", "%f\n")
	wantOutput(t, "", "cat", d.path("@info/errors.log"))
}
