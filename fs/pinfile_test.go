package fs

import (
	"testing"
	"time"
)

// pyarrow reads a footer, closes the file and opens it again for the data. Meanwhile
// a worker may close the handle of the read before, or another thread begin its own.
func TestAReopenGetsTheVersionOfTheFooter(t *testing.T) {
	p := &pins{refresh: time.Hour}
	reader, key := caller{process: 1, thread: 2}, filePinKey{process: 1, name: "@latest.parquet"}
	peeked, newer := head{version: 1}, head{version: 2}
	p.pinFile(key, &filePin{head: newer, pause: pauseAfter(reader), anchored: true})

	p.awaitReopen(reader, key.name, peeked)
	for _, want := range []head{peeked, newer} {
		if got, _ := p.pinnedFile(key, reader); got != want {
			t.Errorf("got version %d, want %d", got.version, want.version)
		}
	}

	// A poller that does nothing but open and close moves on.
	for range maxRepeats {
		p.awaitReopen(reader, key.name, peeked)
	}
	if got, _ := p.pinnedFile(key, reader); got != newer {
		t.Errorf("a poller still gets version %d", got.version)
	}
}
