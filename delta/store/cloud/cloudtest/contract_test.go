package cloudtest

import (
	"crypto/rand"
	"os"
	"testing"

	"deltafs/delta/store"
	"deltafs/delta/store/storetest"
)

// TestContract tests any server: set DELTAFS_TEST_STORE to a URL where it may leave files.
func TestContract(t *testing.T) {
	location := os.Getenv("DELTAFS_TEST_STORE")
	if location == "" {
		S3(t, nil)
		location = "s3://lake"
	}
	storetest.Contract(t, storetest.Open(t, location).Sub(store.Key(rand.Text())))
}
