package fs

import (
	"context"
	"slices"
	"sync"

	"deltafs/export"
)

const (
	// filesAhead is how many files are fetched ahead of a reader that takes them in order.
	filesAhead = 4
	// maxPrefetches bounds the files being fetched ahead in one table.
	maxPrefetches = 16
	// rememberedFiles bounds each list of a prefetcher.
	rememberedFiles = 64
)

// prefetcher notices files being opened in listing order, and fetches the next ones.
type prefetcher struct {
	mu       sync.Mutex
	expected []string // the file after each one opened lately
	fetched  []string
	running  int
}

func remember(ids []string, id string) []string {
	return append(ids[max(0, len(ids)-rememberedFiles+1):], id)
}

// openData opens a file of a snapshot directory.
func (t *table) openData(ctx context.Context, file *export.File) (export.Content, error) {
	if !t.delta.Store().IsLocal() {
		t.ahead.opened(t.server.life, file)
	}
	return file.Open(ctx)
}

func (p *prefetcher) opened(life context.Context, file *export.File) {
	following := file.Following(filesAhead)
	if len(following) == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	inOrder := slices.Contains(p.expected, file.ID())
	p.expected = remember(p.expected, following[0].ID())
	if !inOrder {
		return
	}
	for _, next := range following {
		if p.running == maxPrefetches || slices.Contains(p.fetched, next.ID()) {
			continue
		}
		p.fetched = remember(p.fetched, next.ID())
		p.running++
		go func() {
			// A failure is reported to whoever opens the file.
			_ = guarded(func() error { next.Prefetch(life); return nil })
			p.mu.Lock()
			defer p.mu.Unlock()
			p.running--
		}()
	}
}
