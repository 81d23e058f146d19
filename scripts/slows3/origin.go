package main

import (
	"io"
	"os"

	"github.com/johannesboyne/gofakes3"
)

// GetObject has the kernel send a loaded object from its file. A real store
// takes none of its clients' processor time, so this one takes as little as it can.
func (x *indexed) GetObject(bucket, key string, wanted *gofakes3.ObjectRangeRequest) (*gofakes3.Object, error) {
	object, err := x.Backend.GetObject(bucket, key, wanted)
	if path, loaded := x.origins.Load(key); loaded && err == nil {
		part := gofakes3.ObjectRange{Length: object.Size}
		if object.Range != nil {
			part = *object.Range
		}
		object.Contents = origin{object.Contents, path.(string), part}
	}
	return object, err
}

// origin is part of an object, and the file that has the same bytes.
type origin struct {
	io.ReadCloser
	path string
	part gofakes3.ObjectRange
}

func (o origin) WriteTo(w io.Writer) (int64, error) {
	reply, ok := w.(*paced)
	if !ok {
		return io.Copy(w, o.ReadCloser)
	}
	file, err := os.Open(o.path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	if _, err := file.Seek(o.part.Start, io.SeekStart); err != nil {
		return 0, err
	}
	return reply.send(o.part.Length, func(_, n int64) (int64, error) { return io.CopyN(reply.ResponseWriter, file, n) })
}
