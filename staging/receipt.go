package staging

import (
	"encoding/json"
	"fmt"
	"os"
	"time"

	"deltafs/delta/fault"
)

// Receipt is what remains of a file that was appended.
type Receipt struct {
	Size    int64
	ModTime time.Time
	digest  string
}

// Receipt returns the receipt of that name in @append, or an error that is fs.ErrNotExist.
func (a *Area) Receipt(name string) (Receipt, error) {
	path := a.ReceiptPath(name)
	info, err := os.Stat(path)
	if err != nil {
		return Receipt{}, err
	}
	c, err := readManifest(path)
	if err != nil {
		return Receipt{}, err
	}
	return Receipt{c.Size, info.ModTime(), c.Digest}, nil
}

// ReceiptPath is where a receipt is kept. It may be renamed, removed or given
// another mtime; with an empty name, it is the directory of all receipts.
func (a *Area) ReceiptPath(name string) string { return a.path(receiptsDir, name) }

func readManifest(path string) (*claim, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	c := &claim{}
	if err := json.Unmarshal(data, c); err != nil {
		return nil, fault.New(fault.Corrupt, "%s: %w", path, err)
	}
	if c.Format != manifestFormat {
		return nil, fmt.Errorf("%s was written by a newer deltafs; upgrade to use it", path)
	}
	return c, nil
}
