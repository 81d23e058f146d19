package cache

// Note stores a few bytes that the caller will hold on to by itself, for a later
// caller to Recall. They take memory only if the disk has no room.
func (c *Cache) Note(key string, data []byte) {
	if c == nil {
		return
	}
	if d := digestOf(key); !c.disk.note(d, data) {
		c.memory.add(d, &entry{data: data})
	}
}

// Recall returns what Note stored, if that is still cached.
func (c *Cache) Recall(key string) ([]byte, bool) {
	if c == nil {
		return nil, false
	}
	d := digestOf(key)
	if e, ok := c.memory.get(d); ok {
		c.memoryHits.Add(1)
		return e.data, true
	}
	if c.disk != nil {
		if data, ok := c.disk.notesOf(d).get(d); ok {
			c.diskHits.Add(1)
			return data, true
		}
	}
	c.misses.Add(1)
	return nil, false
}
