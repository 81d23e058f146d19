package main

import (
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// progressBar shows one stage of long work at a time.
type progressBar struct {
	// observe, if set, is told of progress in place of the terminal.
	observe func(label string, done, total int64)

	mu  sync.Mutex
	bar *progressbar.ProgressBar
}

// quietStart is how long work runs before it gets a bar.
const quietStart = 500 * time.Millisecond

// progress returns a callback, safe for concurrent use, that shows a bar when
// standard error is a terminal.
func (p *progressBar) progress(label string) func(done, total int64) {
	if p.observe != nil {
		return func(done, total int64) { p.observe(label, done, total) }
	}
	start, terminal := time.Now(), term.IsTerminal(int(os.Stderr.Fd()))
	return func(done, total int64) {
		if !terminal || total <= 0 || time.Since(start) < quietStart {
			return
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.bar == nil {
			p.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(os.Stderr),
				progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
		}
		p.bar.Describe(label)
		p.bar.ChangeMax64(total)
		_ = p.bar.Set64(min(done, total-1)) // a full bar can't be used again
	}
}

func (p *progressBar) endProgress() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Finish()
		p.bar = nil
	}
}
