package staging

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"deltafs/delta/fault"
)

var errInterrupted = errors.New("not committed: the mount ended first")

// recover settles the claims and uploads of an earlier mount.
func (a *Area) recover() error {
	entries, err := os.ReadDir(a.path(claimsDir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.IsDir() {
			err = a.recoverClaim(entry.Name())
		} else if id := strings.TrimSuffix(entry.Name(), ".json"); !exists(a.path(claimsDir, id)) {
			err = a.recoverClaim(id)
		}
		if err != nil {
			return err
		}
	}
	uploads, err := os.ReadDir(a.path(uploadsDir))
	for _, upload := range uploads {
		err = errors.Join(err, a.restageAll(a.path(uploadsDir, upload.Name())))
	}
	return err
}

// restageAll moves what is in dir to @staging, and removes dir.
func (a *Area) restageAll(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, a.restage(filepath.Join(dir, entry.Name()), entry.Name(), errInterrupted))
	}
	if err != nil {
		return err
	}
	return os.Remove(dir)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (a *Area) recoverClaim(id string) error {
	manifest := a.path(claimsDir, id+".json")
	if !exists(manifest) {
		return removeAll(a.path(claimsDir, id))
	}
	c, err := readManifest(manifest)
	if errors.Is(err, fault.Corrupt) { // it never became durable, so no commit was tried
		if err := a.restageAll(a.path(claimsDir, id)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return os.Remove(manifest)
	} else if err != nil {
		return err
	}
	if !a.settle(c, errInterrupted) {
		go a.settleLater(c)
	}
	return nil
}

// settle asks the log what became of c. It returns false if the log can't say yet.
func (a *Area) settle(c *claim, notCommitted error) bool {
	_, found, err := a.log.FindTxn(a.life, c.TxnID, c.Since)
	switch {
	case found:
		_ = a.finish(c)
	case err == nil:
		_ = a.giveBack(c, notCommitted)
	case errors.Is(err, fault.Unknown), errors.Is(err, fault.NotFound), errors.Is(err, fault.Corrupt):
		_ = a.giveBack(c, fmt.Errorf("this may already be committed, as transaction %s after version %d; "+
			"look in the table before committing it again: %w", c.TxnID, c.Since, err))
	default:
		return false
	}
	return true
}

// settleEvery leaves time for a request still on its way to the store to arrive.
var settleEvery = 15 * time.Second

func (a *Area) settleLater(c *claim) {
	for {
		select {
		case <-a.life.Done():
			return
		case <-time.After(settleEvery):
		}
		if a.settle(c, errors.New("not committed: the store could not be reached")) {
			return
		}
	}
}
