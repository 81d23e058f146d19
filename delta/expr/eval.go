package expr

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// Program is an expression bound to a schema. It is safe for concurrent use.
type Program struct {
	text   string
	root   *term
	result *schema.Leaf
	leaves []int
	frames sync.Pool
}

// RowError says for which row of a batch an expression has no value, as when it
// overflows or divides by zero. It is a fault.Rejected.
type RowError struct {
	Row int
	err error
}

func (e *RowError) Error() string { return e.err.Error() }
func (e *RowError) Unwrap() error { return e.err }

// String returns the text of the expression.
func (p *Program) String() string { return p.text }

// Type is the type of the result, which is always primitive.
func (p *Program) Type() schema.Type { return p.root.typ }

// Leaves lists, in order, the only leaves that p reads. Others may be nil in a batch.
func (p *Program) Leaves() []int { return slices.Clone(p.leaves) }

// Eval computes the expression for each row. The result, a top-level column of
// its own, may share memory with the batch and is valid as long as that is.
func (p *Program) Eval(batch *column.Batch) (*column.Vector, error) {
	f := p.frame(batch)
	defer p.finish(f)
	out := &column.Vector{Leaf: p.result, Len: batch.Rows}
	var v *vec
	if p.root.value != nil {
		v, out.Codes = p.root.value, make([]int32, batch.Rows)
		out.Values = v.values(p.root.typ)
	} else if m, slots := f.byDictionary(p.root); m != nil {
		if m.values == nil {
			m.values = m.result.values(p.root.typ)
		}
		v, out.Values, out.Codes = m.result, m.values, slices.Clone(slots)
	} else {
		v = f.eval(p.root)
		defer f.release(v)
		out.Values = v.values(p.root.typ)
	}
	for row := 0; v.state != nil && row < batch.Rows; row++ {
		slot := row
		if out.Codes != nil {
			slot = int(out.Codes[row])
		}
		switch v.stateAt(slot) {
		case failed:
			return nil, p.failure(batch, row, v.err)
		case null:
			if out.Def == nil {
				out.Def = slices.Repeat([]uint8{1}, batch.Rows)
			}
			out.Def[row] = 0
		}
	}
	return out, nil
}

// Select returns the rows for which the expression is true, in order.
func (p *Program) Select(batch *column.Batch) ([]int32, error) {
	if kind := p.root.typ.Kind; kind != schema.Bool && kind != schema.Void {
		return nil, explain(p.text, fmt.Errorf("it gives %s, but a condition must be true or false", p.root.typ))
	}
	f := p.frame(batch)
	defer p.finish(f)
	v := f.eval(p.root)
	defer f.release(v)
	if row := slices.Index(v.state, failed); row >= 0 {
		return nil, p.failure(batch, row, v.err)
	}
	f.slots = slices.Grow(f.slots[:0], batch.Rows)[:batch.Rows]
	n := 0
	for row := range batch.Rows {
		f.slots[n] = int32(row)
		n += int(v.int(row) & truth(v.stateAt(row) == valid))
	}
	return slices.Clone(f.slots[:n]), nil
}

// failure evaluates one row again on its own, to name the values at fault.
func (p *Program) failure(batch *column.Batch, row int, err error) error {
	whole := frame{batch: batch, rows: batch.Rows, plain: true}
	one := frame{rows: 1, explain: true}
	one.source = func(t *term) *vec { return one.gather(t.typ, whole.eval(t), []int32{int32(row)}) }
	if v := one.eval(p.root); v.stateAt(0) == failed {
		err = v.err
	}
	return &RowError{row, explain(p.text, err)}
}

// frame is the working state of one evaluation.
type frame struct {
	rows    int
	batch   *column.Batch
	source  func(*term) *vec // gives the columns when there is no batch
	plain   bool             // don't work by dictionary
	explain bool             // there is one row; say what it failed on

	free  [][]int64
	slots []int32
	memos map[*term]*memo
}

// memo is a term's value for each entry of a dictionary, and then for null.
type memo struct {
	dictionary *column.Values
	result     *vec
	values     *column.Values // result in its stored form, once asked for
}

func (p *Program) frame(batch *column.Batch) *frame {
	f, ok := p.frames.Get().(*frame)
	if !ok {
		f = &frame{memos: map[*term]*memo{}}
	}
	f.batch, f.rows = batch, batch.Rows
	return f
}

func (p *Program) finish(f *frame) {
	f.batch = nil
	p.frames.Put(f)
}

// alloc returns a vec of n valid slots, whose content is unspecified.
func (f *frame) alloc(t schema.Type, n int) *vec {
	v := &vec{mask: -1}
	if isText(t) {
		v.off = make([]uint32, n+1)
		return v
	}
	if last := len(f.free) - 1; last >= 0 {
		v.ints, f.free = f.free[last][:0], f.free[:last]
	}
	v.ints, v.borrowed = slices.Grow(v.ints, n)[:n], true
	if isWide(t) {
		v.high = make([]int64, n)
	}
	return v
}

func (f *frame) release(v *vec) {
	if v.borrowed {
		f.free, v.borrowed = append(f.free, v.ints), false
	}
}

func (f *frame) eval(t *term) *vec {
	if t.value != nil {
		return t.value
	}
	if m, slots := f.byDictionary(t); m != nil {
		return f.gather(t.typ, m.result, slots)
	}
	switch {
	case t.leaf != nil && f.source != nil:
		return f.source(t)
	case t.read != nil:
		return t.read(f)
	case t.leaf != nil:
		return f.entries(f.batch.Leaves[t.leaf.Index], t.leaf)
	}
	// The largest argument goes first, so that few vecs are ever held at once.
	args, first := make([]*vec, len(t.args)), 0
	for i, a := range t.args {
		if a.size > t.args[first].size {
			first = i
		}
	}
	args[first] = f.eval(t.args[first])
	for i, a := range t.args {
		if i != first {
			args[i] = f.eval(a)
		}
	}
	out := f.run(t, args)
	for _, a := range args {
		f.release(a)
	}
	return out
}

// run applies t's own operation to the values of its arguments.
func (f *frame) run(t *term, args []*vec) *vec {
	out := f.alloc(t.typ, f.rows)
	for _, a := range args {
		if t.seesNull || a.state == nil {
			continue
		}
		if out.state == nil {
			out.state = make([]uint8, f.rows)
		}
		for i, state := range out.state {
			out.state[i] = max(state, a.state[i&a.mask])
		}
		if out.err == nil {
			out.err = a.err
		}
	}
	t.kernel(out, args)
	if f.explain && out.stateAt(0) == failed && !slices.ContainsFunc(args, func(a *vec) bool { return a.stateAt(0) == failed }) {
		out.err = fmt.Errorf("%s: %w", describe(t, args), out.err)
	}
	return out
}

// describe spells t with the values of its arguments.
func describe(t *term, args []*vec) string {
	shown := make([]string, len(args))
	for i, a := range args {
		text := string(appendString(nil, t.args[i].typ, a, 0))
		switch {
		case a.stateAt(0) != valid:
			text = "NULL"
		case a.off != nil:
			text = strconv.Quote(fmt.Sprintf("%.60s", text))
		}
		shown[i] = text
	}
	switch {
	case t.op == opCast:
		return fmt.Sprintf("%s as %s", shown[0], t.typ)
	case precedence(t.op) > 0:
		return strings.Join(shown, " "+t.op+" ")
	}
	return t.op + "(" + strings.Join(shown, ", ") + ")"
}

// entries loads each entry of a stored vector.
func (f *frame) entries(v *column.Vector, leaf *schema.Leaf) *vec {
	if v.Codes != nil {
		v = v.Flat()
	}
	out := f.load(leaf.Type, v.Values, v.Len)
	if v.Def != nil {
		out.state = make([]uint8, v.Len)
		for i, def := range v.Def {
			out.state[i] = uint8(truth(def < leaf.MaxDef))
		}
	}
	return out
}

// byDictionary computes a term of a single, dictionary-coded column once per
// dictionary, and returns the slot of each row. Otherwise it returns nil.
func (f *frame) byDictionary(t *term) (*memo, []int32) {
	if f.batch == nil || f.plain || t.only == nil {
		return nil, nil
	}
	v := f.batch.Leaves[t.only.Index]
	if v.Codes == nil {
		return nil, nil
	}
	size := v.Values.Len()
	m := f.memos[t]
	if m == nil || m.dictionary != v.Values {
		if size > 32*f.rows {
			return nil, nil
		}
		const mostMemos = 64
		if len(f.memos) >= mostMemos {
			clear(f.memos)
		}
		m = &memo{dictionary: v.Values, result: overDictionary(t, v.Values)}
		f.memos[t] = m
	}
	if v.Def == nil {
		return m, v.Codes
	}
	f.slots = append(f.slots[:0], v.Codes...)
	for i, def := range v.Def {
		if def < t.only.MaxDef {
			f.slots[i] = int32(size)
		}
	}
	return m, f.slots
}

func overDictionary(t *term, dictionary *column.Values) *vec {
	size := dictionary.Len()
	f := frame{rows: size + 1}
	entries := f.load(t.only.Type, dictionary, size)
	// Clipped, so that the slot for null is never written into the dictionary itself.
	if entries.off != nil {
		entries.off = append(slices.Clip(entries.off), entries.off[size])
	} else {
		entries.ints = append(slices.Clip(entries.ints), 0)
	}
	if entries.high != nil {
		entries.high = append(entries.high, 0)
	}
	entries.mark(size, null)
	entries.borrowed = false
	f.source = func(*term) *vec { return entries }
	return f.eval(t)
}

// A kernel computes every slot of out from the same rows of args. Unless its
// term sees null, slots where an argument isn't valid are already marked.
type kernel func(out *vec, args []*vec)

// errNull, from the function of a row, makes its result null.
var (
	errNull    = errors.New("null")
	errTooLong = fault.New(fault.TooLarge, "the result is longer than %d MiB for one row or %d MiB for a batch", MaxValue>>20, maxText>>20)
)

// eachInt is the kernel of a function that gives a number or time for each valid row.
func eachInt(row func(a []*vec, i int) (int64, error)) kernel {
	return func(out *vec, args []*vec) {
		for i := range out.ints {
			if out.stateAt(i) != valid {
				continue
			}
			var err error
			if out.ints[i], err = row(args, i); err != nil {
				out.fail(i, err)
			}
		}
	}
}

// eachText is the kernel of a function that appends text for each valid row.
func eachText(row func(dst []byte, a []*vec, i int) ([]byte, error)) kernel {
	return func(out *vec, args []*vec) {
		made := 0 // discarded text included, so that the work is bounded too
		for i := range out.len() {
			if out.stateAt(i) == valid {
				data, err := out.data, errTooLong
				if made <= maxText {
					data, err = row(out.data, args, i)
				}
				size := max(0, len(data)-len(out.data))
				switch made += size; {
				case err != nil:
					out.fail(i, err)
				case size > MaxValue:
					out.fail(i, errTooLong)
				default:
					out.data = data
				}
			}
			out.off[i+1] = uint32(len(out.data))
		}
	}
}
