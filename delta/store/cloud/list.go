package cloud

import (
	"context"
	"slices"
	"strings"

	"gocloud.dev/blob/driver"
	"golang.org/x/sync/errgroup"

	"deltafs/delta/fault"
	"deltafs/delta/store"
)

// listRanges is how many parts of a long recursive listing run at once.
const listRanges = 16

// ListPaged returns the service's own pages, but for a recursive listing that
// goes past its first. The token for that is the first page's last key, and the
// second page is all the rest, listed in parallel.
func (b *bucket) ListPaged(ctx context.Context, opts *driver.ListOptions) (*driver.ListPage, error) {
	hints, err := store.HintsOf(opts)
	if err != nil {
		return nil, err
	}
	q := listQuery{prefix: opts.Prefix, delimiter: opts.Delimiter, token: string(opts.PageToken), limit: opts.PageSize}
	if strings.HasPrefix(hints.After, q.prefix) {
		q.after = hints.After
	}
	if q.delimiter != "" || !b.service.limits().ranges {
		return b.page(ctx, q)
	}
	if q.token != "" {
		q.after, q.token = q.token, ""
		objects, err := b.listInParallel(ctx, q)
		return &driver.ListPage{Objects: objects}, err
	}
	for {
		page, err := b.page(ctx, q)
		if err != nil || len(page.NextPageToken) == 0 {
			return page, err
		}
		if n := len(page.Objects); n > 0 {
			page.NextPageToken = []byte(page.Objects[n-1].Key)
			return page, nil
		}
		q.token = string(page.NextPageToken) // a page of nothing but deleted versions
	}
}

// page returns one of the service's pages, sorted.
func (b *bucket) page(ctx context.Context, q listQuery) (*driver.ListPage, error) {
	page, err := b.service.list(ctx, q)
	if err != nil {
		return nil, err
	}
	stray := func(o *driver.ListObject) bool { return !strings.HasPrefix(o.Key, q.prefix) }
	if q.token != "" && q.token == string(page.NextPageToken) || slices.ContainsFunc(page.Objects, stray) {
		return nil, fault.New(fault.Unavailable, "the store's listing repeats itself, or has keys that weren't asked for")
	}
	slices.SortFunc(page.Objects, func(a, b *driver.ListObject) int { return strings.Compare(a.Key, b.Key) })
	return page, nil
}

// listInParallel cuts the keys after q.after into ranges, at the names of
// directories. The ranges cover every key whichever names are picked.
func (b *bucket) listInParallel(ctx context.Context, q listQuery) ([]*driver.ListObject, error) {
	top := q
	top.delimiter = "/"
	page, err := b.page(ctx, top)
	if err != nil {
		return nil, err
	}
	dirs := slices.DeleteFunc(page.Objects, func(o *driver.ListObject) bool { return !o.IsDir || o.Key <= q.after })
	bounds := []string{q.after}
	for group := range slices.Chunk(dirs, len(dirs)/listRanges+1) {
		bounds = append(bounds, group[0].Key)
	}
	bounds = append(bounds, "\xff") // above all UTF-8

	parts := make([][]*driver.ListObject, len(bounds)-1)
	group, ctx := errgroup.WithContext(ctx)
	for i := range parts {
		group.Go(func() (err error) {
			parts[i], err = b.listRange(ctx, listQuery{prefix: q.prefix, after: bounds[i]}, bounds[i+1])
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(parts...), nil
}

// listRange returns the objects after q.after, up to and including last.
func (b *bucket) listRange(ctx context.Context, q listQuery, last string) (objects []*driver.ListObject, err error) {
	for {
		page, err := b.page(ctx, q)
		if err != nil {
			return nil, err
		}
		for _, o := range page.Objects {
			if o.Key > last {
				return objects, nil
			}
			if o.Key > q.after {
				objects = append(objects, o)
			}
		}
		if q.token = string(page.NextPageToken); q.token == "" {
			return objects, nil
		}
	}
}
