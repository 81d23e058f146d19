package delta

// StatsAtHand reports whether Stats can answer for f without reading the log.
func (s *Snapshot) StatsAtHand(f File) bool {
	return s.reloaded.Load() == nil && f.segment.origin.details.Load() != nil
}
