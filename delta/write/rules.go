package write

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"deltafs/delta"
	"deltafs/delta/column"
	"deltafs/delta/expr"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// Violation is a row that breaks one of a table's rules. It is fault.Rejected.
type Violation struct {
	Row      int // in the batch
	Column   string
	Expected string
	Found    string
}

func (v *Violation) Error() string {
	if v.Column == "" {
		return fmt.Sprintf("expected %s, found %s", v.Expected, v.Found)
	}
	return fmt.Sprintf("column %s: expected %s, found %s", v.Column, v.Expected, v.Found)
}

// Unwrap makes the error fault.Rejected.
func (v *Violation) Unwrap() error { return fault.Rejected }

// Rules is what a table demands of every row besides its types. It is safe for
// concurrent use.
type Rules struct {
	leaves    []leafRule
	checks    []check
	generated []generated
}

type leafRule struct {
	leaf      *schema.Leaf
	notNull   []int // the Nodes that may not be null
	partition bool
	maxChars  int // 0 if there is no limit
}

type check struct {
	what    string
	program *expr.Program
}

type generated struct {
	leaf    *schema.Leaf
	text    string
	program *expr.Program
}

// NewRules compiles target's rules. One that deltafs can't evaluate is an error that names it.
func NewRules(target *delta.Snapshot) (*Rules, error) {
	s := target.Schema
	r := &Rules{}
	limits := charLimits(s)
	for _, leaf := range s.Leaves {
		rule := leafRule{leaf: leaf, maxChars: limits[leaf.Index], partition: target.PartitionSchema.Index(leaf.Path[0]) >= 0}
		for i, node := range leaf.Nodes {
			// Map keys and a variant's parts have no level at which to be null.
			required := i > 0 && (leaf.Nodes[i-1].Type.Kind == schema.Variant || leaf.Nodes[i-1].Type.Kind == schema.Map && node.Name == "key")
			if !node.Nullable && !required {
				rule.notNull = append(rule.notNull, i)
			}
		}
		if rule.notNull != nil || rule.maxChars > 0 {
			r.leaves = append(r.leaves, rule)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(target.Config.Constraints)) {
		if err := r.addCheck(s, "constraint "+name, target.Config.Constraints[name]); err != nil {
			return nil, err
		}
	}
	if err := r.addInvariants(s, s.Fields); err != nil {
		return nil, err
	}
	for i := range s.Fields {
		f := &s.Fields[i]
		if text, ok := f.Text(schema.KeyGeneration); ok {
			program, err := compile(text, s, f.Type, "generated column "+f.Name)
			if err != nil {
				return nil, err
			}
			leaf, _ := s.LeafRange(i)
			r.generated = append(r.generated, generated{s.Leaves[leaf], text, program})
		}
	}
	return r, nil
}

func compile(text string, s *schema.Schema, as schema.Type, what string) (*expr.Program, error) {
	var program *expr.Program
	e, err := expr.Parse(text)
	if err == nil {
		program, err = e.BindAs(s, as)
	}
	if err != nil {
		return nil, fault.New(fault.Unsupported, "deltafs can't evaluate the table's %s (%s), so it won't write to it: %v", what, text, err)
	}
	return program, nil
}

func (r *Rules) addCheck(s *schema.Schema, what, text string) error {
	program, err := compile(text, s, schema.Of(schema.Bool), what)
	r.checks = append(r.checks, check{fmt.Sprintf("%s (%s)", what, text), program})
	return err
}

func (r *Rules) addInvariants(s *schema.Schema, fields []schema.Field) error {
	for i := range fields {
		f := &fields[i]
		if text, ok := f.Text(schema.KeyInvariants); ok {
			var invariant struct{ Expression struct{ Expression string } }
			if err := json.Unmarshal([]byte(text), &invariant); err != nil {
				return fault.New(fault.Corrupt, "the invariant of column %s is damaged: %w", f.Name, err)
			}
			if err := r.addCheck(s, "invariant of "+f.Name, invariant.Expression.Expression); err != nil {
				return err
			}
		}
		if err := r.addInvariants(s, f.Type.Fields); err != nil {
			return err
		}
	}
	return nil
}

// charLimits returns the declared length of each CHAR or VARCHAR leaf. A field's
// metadata spells its whole type, in which the string types come in leaf order.
func charLimits(s *schema.Schema) []int {
	limits := make([]int, len(s.Leaves))
	pending := map[*schema.Field][]int{}
	for _, leaf := range s.Leaves {
		if leaf.Type.Kind != schema.String {
			continue
		}
		for _, node := range leaf.Nodes {
			declared, ok := node.Text(schema.KeyCharType)
			if !ok {
				continue
			}
			lengths, started := pending[node.Field]
			if !started {
				lengths = declaredLengths(declared)
			}
			if len(lengths) > 0 {
				limits[leaf.Index], lengths = max(limits[leaf.Index], lengths[0]), lengths[1:]
			}
			pending[node.Field] = lengths
		}
	}
	return limits
}

// declaredLengths reads "map<string,varchar(5)>" as 0, 5.
func declaredLengths(declared string) []int {
	var lengths []int
	for part := range strings.FieldsFuncSeq(strings.ToLower(declared), func(r rune) bool { return r == '<' || r == '>' || r == ',' }) {
		name, length, _ := strings.Cut(strings.TrimSpace(part[strings.LastIndexByte(part, ':')+1:]), "(")
		if name == "string" || name == "char" || name == "varchar" {
			n, _ := strconv.Atoi(strings.TrimSuffix(length, ")"))
			lengths = append(lengths, n)
		}
	}
	return lengths
}

// Check returns a *Violation if a row of b breaks a rule. b has the table's
// columns, and may have more after them.
func (r *Rules) Check(b *column.Batch) error { return r.check(b, nil) }

// check doesn't verify the generated columns that computed says it made itself.
// It skips the leaves that b lacks, which must not be any that expressions read.
func (r *Rules) check(b *column.Batch, computed []int) error {
	for _, rule := range r.leaves {
		if v := b.Leaves[rule.leaf.Index]; v != nil {
			if err := cmp.Or(rule.checkNulls(v), rule.checkLength(v)); err != nil {
				return err
			}
		}
	}
	for _, c := range r.checks {
		if err := c.verify(b); err != nil {
			return err
		}
	}
	for _, g := range r.generated {
		if slices.Contains(computed, g.leaf.Column) {
			continue
		}
		if err := g.verify(b); err != nil {
			return err
		}
	}
	return nil
}

// any reports whether the table has rules at all.
func (r *Rules) any() bool { return len(r.leaves) > 0 || r.spanColumns() }

// spanColumns reports whether some rule needs several columns of a row at once.
func (r *Rules) spanColumns() bool { return len(r.checks)+len(r.generated) > 0 }

func (rule leafRule) checkNulls(v *column.Vector) error {
	for _, depth := range rule.notNull {
		entry, found := bytes.IndexByte(v.Def, rule.leaf.Nodes[depth].Def-1), "null"
		if entry < 0 && rule.partition && v.Leaf.Storage == schema.Bytes {
			entry = firstSlot(v, func(value []byte) bool { return len(value) == 0 })
			found = "an empty string, which in a partition column is null"
		}
		if entry >= 0 {
			return &Violation{v.RowOf(entry), strings.Join(rule.leaf.Path[:depth+1], "."), "a value (it is NOT NULL)", found}
		}
	}
	return nil
}

func (rule leafRule) checkLength(v *column.Vector) error {
	if rule.maxChars == 0 {
		return nil
	}
	entry := firstSlot(v, func(value []byte) bool { return len(value) > rule.maxChars && utf8.RuneCount(value) > rule.maxChars })
	if entry < 0 {
		return nil
	}
	return &Violation{v.RowOf(entry), rule.leaf.Name(), fmt.Sprintf("at most %d characters", rule.maxChars), show(v, entry)}
}

// firstSlot returns the first entry that has a value which is bad, or -1.
func firstSlot(v *column.Vector, bad func([]byte) bool) int {
	for entry := range v.Len {
		if !v.IsNull(entry) && bad(v.Values.Bytes(v.Slot(entry))) {
			return entry
		}
	}
	return -1
}

func (c check) verify(b *column.Batch) error {
	rows, err := c.program.Select(b)
	if err != nil {
		return evalError(err, "", c.what+" to be true")
	}
	if len(rows) == b.Rows {
		return nil
	}
	row := 0
	for row < len(rows) && int(rows[row]) == row {
		row++
	}
	var found []string
	for _, leaf := range c.program.Leaves() {
		if v := b.Leaves[leaf]; v.Rep == nil {
			found = append(found, b.Schema.Leaves[leaf].Name()+" = "+show(v, row))
		}
	}
	return &Violation{Row: row, Expected: c.what + " to be true", Found: cmp.Or(strings.Join(found, ", "), "that it isn't")}
}

func (g generated) eval(b *column.Batch) (*column.Vector, error) {
	v, err := g.program.Eval(b)
	if err != nil {
		return nil, evalError(err, g.leaf.Name(), "a value of "+g.text)
	}
	return v.As(g.leaf), nil
}

func (g generated) verify(b *column.Batch) error {
	want, err := g.eval(b)
	if err != nil {
		return err
	}
	got := b.Leaves[g.leaf.Index]
	var wantKey, gotKey []byte
	for row := range b.Rows {
		wantKey, gotKey = column.AppendKey(wantKey[:0], want, row), column.AppendKey(gotKey[:0], got, row)
		if !bytes.Equal(wantKey, gotKey) {
			return &Violation{row, g.leaf.Name(), fmt.Sprintf("%s (it is generated as %s)", show(want, row), g.text), show(got, row)}
		}
	}
	return nil
}

// Regenerate returns b with its generated columns computed afresh. The other
// columns are shared with b.
func (r *Rules) Regenerate(b *column.Batch) (*column.Batch, error) {
	out := &column.Batch{Schema: b.Schema, Rows: b.Rows, Leaves: slices.Clone(b.Leaves)}
	for _, g := range r.generated {
		var err error
		if out.Leaves[g.leaf.Index], err = g.eval(out); err != nil {
			return nil, err
		}
	}
	return out, nil
}

// evalError blames the row, if there is one, on which an expression failed.
func evalError(err error, name, expected string) error {
	if failed, ok := errors.AsType[*expr.RowError](err); ok {
		return &Violation{failed.Row, name, expected, "an error: " + failed.Error()}
	}
	return err
}

// show spells one entry for a message.
func show(v *column.Vector, entry int) string {
	value := v.Value(entry)
	if text := column.Text(v.Leaf.Type, value); value.Null || v.Leaf.Type.Kind != schema.String && v.Leaf.Type.Kind != schema.Binary {
		return text
	}
	return fmt.Sprintf("%.60q", value.Bytes)
}
