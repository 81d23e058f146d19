package staging

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"uuid"

	"golang.org/x/sync/errgroup"

	"deltafs/delta"
	"deltafs/delta/fault"
)

// A batch is committed by way of a claim, in this order:
//
//  1. The claim's manifest is made durable. It names the transaction id.
//  2. The batch is moved under the claim, out of users' reach, durably.
//  3. The commit is attempted with that id. Only its data files may be written
//     while step 2 waits for the disk.
//  4. If it landed, the manifest goes and then the batch. If not, the batch goes
//     back to @staging, durably, and then the manifest goes.
//
// So after a crash, a manifest means that the log decides between the two halves
// of step 4, and a claim's directory without a manifest is waste.

// manifestFormat changes when an older deltafs would misread a manifest.
const manifestFormat = 1

// claim is a commit under way. Its JSON is the manifest, and later the receipt.
type claim struct {
	Format int    `json:"format"`
	TxnID  string `json:"txnId"`
	Since  int64  `json:"since"` // the commit, if any, is after this version
	Moves  []move `json:"moves"`

	// Set for a file that leaves a receipt in @append.
	Receipt string `json:"receipt,omitempty"`
	Size    int64  `json:"size,omitempty"`
	Digest  string `json:"digest,omitempty"`
}

// move is one claimed file or directory.
type move struct {
	From string `json:"-"`    // relative to the area
	As   string `json:"as"`   // relative to the claim's directory
	Back string `json:"back"` // relative to @staging, should the commit fail
}

// Commit makes one version of the files and directories at paths, with the claim
// in its options. An error other than fault.Unknown means that it did not.
type Commit func(paths []string, claim delta.Claim) error

func (a *Area) manifestPath(c *claim) string { return a.path(claimsDir, c.TxnID+".json") }
func (a *Area) heldPath(c *claim, name string) string {
	return a.path(claimsDir, c.TxnID, name)
}

// run takes c through all four steps.
func (a *Area) run(ctx context.Context, c *claim, commit Commit) (err error) {
	c.Format, c.TxnID = manifestFormat, uuid.NewV4().String()
	if c.Since, err = a.log.Refresh(ctx); err != nil {
		return a.giveBack(c, err)
	}
	// The kernel reports a file's release a little after close returns.
	eventually(func() bool { return a.checkClosed(c.Moves) == nil })
	unsynced, err := a.hold(c)
	if err != nil {
		return a.giveBack(c, err)
	}
	durable := sync.OnceValue(func() error { return syncPaths(unsynced...) })
	go func() { _ = durable() }() // the commit hears of a failure
	paths := make([]string, len(c.Moves))
	for i, m := range c.Moves {
		paths[i] = a.heldPath(c, m.As)
	}
	err = attempt(commit, paths, delta.Claim{TxnID: c.TxnID, Ready: durable})
	switch _ = durable(); {
	case err == nil:
		_ = a.finish(c) // the commit stands, and the next mount tidies up
		return nil
	case errors.Is(err, fault.Unknown):
		go a.settleLater(c)
		return fmt.Errorf("%w; the batch returns to %s unless the log turns out to have it", err, StagingDir)
	default:
		return a.giveBack(c, renamed{err, a.heldPath(c, "") + "/"})
	}
}

func attempt(commit Commit, paths []string, claim delta.Claim) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fault.New(fault.Unknown, "internal error while committing: %v", p)
		}
	}()
	return commit(paths, claim)
}

// renamed shows an error with the names that the user gave the input.
type renamed struct {
	error
	held string
}

func (r renamed) Error() string { return strings.ReplaceAll(r.error.Error(), r.held, "") }
func (r renamed) Unwrap() error { return r.error }

// hold does steps 1 and 2, but for syncing the paths that it returns.
func (a *Area) hold(c *claim) (unsynced []string, _ error) {
	manifest := []string{a.manifestPath(c), a.path(claimsDir)}
	var dirs []string
	for _, m := range c.Moves {
		parent := filepath.Dir(a.heldPath(c, m.As))
		if err := os.MkdirAll(parent, 0o700); err != nil {
			return nil, err
		}
		dirs = append(dirs, filepath.Dir(a.path(m.From)))
		for ; parent != a.path(claimsDir); parent = filepath.Dir(parent) {
			dirs = append(dirs, parent)
		}
	}
	if err := a.writeManifest(c); err != nil {
		return nil, err
	}
	// A power cut may take an upload, whose writer is still waiting to hear of it.
	// So its two steps share one wait for the disk.
	if strings.HasPrefix(c.Moves[0].From, uploadsDir+"/") {
		dirs = append(dirs, manifest...)
	} else if err := syncPaths(manifest...); err != nil {
		return nil, err
	}
	if err := a.moveIn(c); err != nil {
		return nil, err
	}
	slices.Sort(dirs)
	return slices.Compact(dirs), nil
}

func (a *Area) writeManifest(c *claim) error {
	data, err := json.Marshal(c)
	if err != nil {
		return err
	}
	path := a.manifestPath(c)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		return err
	}
	if c.Receipt != "" {
		if info, err := os.Stat(a.path(c.Moves[0].From)); err == nil {
			_ = os.Chtimes(path, info.ModTime(), info.ModTime()) // at worst rsync sends it again, and is refused
		}
	}
	return nil
}

func (a *Area) moveIn(c *claim) error {
	a.gate.Lock()
	defer a.gate.Unlock()
	if err := a.checkClosed(c.Moves); err != nil {
		return err
	}
	for _, m := range c.Moves {
		if err := os.Rename(a.path(m.From), a.heldPath(c, m.As)); errors.Is(err, fs.ErrNotExist) {
			return errNotStaged(m.Back)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// finish is step 4 for a commit that landed.
func (a *Area) finish(c *claim) error {
	var err error
	if c.Receipt != "" {
		err = os.Rename(a.manifestPath(c), a.path(receiptsDir, c.Receipt))
	} else {
		err = os.Remove(a.manifestPath(c))
	}
	if err != nil {
		return err
	}
	for _, m := range c.Moves {
		if _, err := os.Lstat(a.path(StagingDir, m.Back)); errors.Is(err, fs.ErrNotExist) {
			_ = os.Remove(a.path(StagingDir, m.Back+errorSuffix)) // from an earlier try, if there was one
		}
	}
	return removeAll(a.heldPath(c, ""))
}

// giveBack is step 4 for a commit that did not land. It returns cause.
func (a *Area) giveBack(c *claim, cause error) error {
	for _, m := range c.Moves {
		from := a.heldPath(c, m.As)
		if _, err := os.Lstat(from); errors.Is(err, fs.ErrNotExist) {
			if strings.HasPrefix(m.From, StagingDir+"/") { // it was never moved
				a.explain(m.Back, cause)
			}
			continue
		}
		if err := a.restage(from, m.Back, cause); err != nil {
			return errors.Join(cause, fmt.Errorf("%s returns to %s at the next mount: %w", m.Back, StagingDir, err))
		}
	}
	if err := os.Remove(a.manifestPath(c)); err == nil || errors.Is(err, fs.ErrNotExist) {
		_ = removeAll(a.heldPath(c, "")) // empty directories
	}
	return cause
}

// syncPaths syncs files and directories side by side, so that they can share a journal commit.
func syncPaths(paths ...string) error {
	var group errgroup.Group
	group.SetLimit(8)
	for _, path := range paths {
		group.Go(func() error {
			f, err := os.Open(path)
			if err != nil {
				return err
			}
			defer f.Close()
			return f.Sync()
		})
	}
	return group.Wait()
}

// removeAll is os.RemoveAll for a tree that may have read-only directories.
func removeAll(root string) error {
	if os.RemoveAll(root) == nil {
		return nil
	}
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			err = os.Chmod(path, 0o700)
		}
		return err
	})
	return os.RemoveAll(root)
}
