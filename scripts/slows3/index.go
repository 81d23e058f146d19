package main

import (
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/johannesboyne/gofakes3"
)

// indexed lists a backend's bucket in time proportional to the page, as a real
// store does. gofakes3's own listing visits every key.
type indexed struct {
	gofakes3.Backend
	stamp time.Time // every object's
	// origins has the path of each object that is still as it was loaded.
	origins sync.Map

	mu      sync.RWMutex
	entries []entry // by key
}

type entry struct {
	*gofakes3.Content
	deleted bool
}

func (x *indexed) find(key string) (int, bool) {
	return slices.BinarySearchFunc(x.entries, key, func(e entry, key string) int { return strings.Compare(e.Key, key) })
}

func (x *indexed) PutObject(
	bucket, key string, meta map[string]string, body io.Reader, size int64, conditions *gofakes3.PutConditions,
) (gofakes3.PutObjectResult, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.origins.Delete(key)
	result, err := x.Backend.PutObject(bucket, key, meta, body, size, conditions)
	if err != nil {
		return result, err
	}
	object, err := x.HeadObject(bucket, key)
	if err != nil {
		return result, err
	}
	i, found := x.find(key)
	if !found {
		x.entries = slices.Insert(x.entries, i, entry{})
	}
	x.entries[i] = entry{Content: &gofakes3.Content{
		Key: key, Size: size, ETag: gofakes3.FormatETag(object.Hash), LastModified: gofakes3.NewContentTime(x.stamp),
	}}
	return result, nil
}

func (x *indexed) DeleteObject(bucket, key string) (gofakes3.ObjectDeleteResult, error) {
	x.forget(key)
	return x.Backend.DeleteObject(bucket, key)
}

func (x *indexed) DeleteMulti(bucket string, keys ...string) (gofakes3.MultiDeleteResult, error) {
	x.forget(keys...)
	return x.Backend.DeleteMulti(bucket, keys...)
}

func (x *indexed) forget(keys ...string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, key := range keys {
		if i, found := x.find(key); found {
			x.entries[i].deleted = true
		}
	}
}

func (x *indexed) ListBucket(_ string, prefix *gofakes3.Prefix, page gofakes3.ListBucketPage) (*gofakes3.ObjectList, error) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	list := gofakes3.NewObjectList()
	i, _ := x.find(max(prefix.Prefix, page.Marker+"\x00"))
	for n, last := int64(0), ""; i < len(x.entries) && strings.HasPrefix(x.entries[i].Key, prefix.Prefix); {
		e := x.entries[i]
		if i++; e.deleted {
			continue
		}
		if n++; n > page.MaxKeys && page.MaxKeys > 0 {
			list.IsTruncated, list.NextMarker = true, last
			break
		}
		if dir, _, nested := strings.Cut(e.Key[len(prefix.Prefix):], "/"); nested && prefix.Delimiter == "/" {
			list.AddPrefix(prefix.Prefix + dir + "/")
			last = prefix.Prefix + dir + "/\xff"
			i, _ = x.find(last)
		} else {
			list.Add(e.Content)
			last = e.Key
		}
	}
	return list, nil
}
