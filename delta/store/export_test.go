package store

import (
	"os"
	"testing"
)

// InterceptSync puts sync in the place of every fsync until the test ends.
func InterceptSync(t *testing.T, sync func(*os.File) error) {
	original := fsync
	fsync = sync
	t.Cleanup(func() { fsync = original })
}
