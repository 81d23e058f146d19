package cache

import (
	"strconv"
	"testing"
)

func TestNotesTakeMemoryOnlyWithoutADisk(t *testing.T) {
	for _, disk := range []int64{0, 1 << 20} {
		c, err := Open(t.TempDir(), Options{Disk: disk, Memory: 1 << 20})
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		c.Note("a", []byte("1"))
		if data, _ := c.Recall("a"); string(data) != "1" {
			t.Errorf("disk %d: recalled %q", disk, data)
		}
		if _, ok := c.Recall("b"); ok {
			t.Errorf("disk %d: recalled what was never noted", disk)
		}
		if held := c.Stats().MemoryBytes; (held > 0) != (disk == 0) {
			t.Errorf("disk %d: %d bytes in memory", disk, held)
		}
	}
}

func TestSmallEntriesDoNotCrowdOutNotes(t *testing.T) {
	c, err := Open(t.TempDir(), Options{Disk: 4 << 20})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	c.Note("size", []byte("1"))
	for i := range 1000 { // enough to renew every pack
		c.Put(strconv.Itoa(i), make([]byte, maxPacked))
	}
	if _, ok := c.Recall("size"); !ok {
		t.Error("the note is gone")
	}
}
