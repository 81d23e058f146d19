package staging

import (
	"errors"
	"fmt"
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
		dir := a.path(uploadsDir, upload.Name())
		files, readErr := os.ReadDir(dir)
		for _, f := range files {
			readErr = errors.Join(readErr, a.restage(filepath.Join(dir, f.Name()), f.Name(), errInterrupted))
		}
		err = errors.Join(err, readErr, os.Remove(dir))
	}
	return err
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
	if errors.Is(err, fault.Corrupt) && removeEmpty(a.path(claimsDir, id)) {
		return os.Remove(manifest) // cut short in step 1, before anything was moved
	} else if err != nil {
		return err
	}
	if !a.settle(c, errInterrupted) {
		go a.settleLater(c)
	}
	return nil
}

// removeEmpty removes a tree if it holds only directories, and reports whether it is gone.
func removeEmpty(dir string) bool {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			removeEmpty(filepath.Join(dir, entry.Name()))
		}
	}
	return os.Remove(dir) == nil || !exists(dir)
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
