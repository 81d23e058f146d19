// Package expr parses and evaluates the subset of Spark SQL that filters, CHECK
// constraints, defaults and generated columns use.
//
// Results are those of Spark in ANSI mode with UTC as its time zone: null is
// unknown, NaN is the highest number, decimals are exact, and overflow is an
// error. What the package can't evaluate that way, it refuses by name.
package expr

import (
	"slices"
	"strings"
	"time"

	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// Limits on an expression. Past any of them, the error is fault.TooLarge.
const (
	MaxLength  = 256 << 10 // bytes of text
	MaxNesting = 64        // parentheses, brackets and CASEs inside one another
	MaxValue   = 64 << 20  // bytes in a string that a function makes
	maxTerms   = 1 << 19   // operations, once shorthands such as BETWEEN are written out
	maxText    = 512 << 20 // bytes that one function makes for one batch
)

// Expr is a parsed expression, not yet tied to a schema. It is immutable.
type Expr struct {
	text string
	root *node
	now  time.Time // what current_timestamp gives, however often it is bound
}

// node is the syntax tree. Operators and special forms are calls, named by op.
type node struct {
	op     string
	args   []*node
	text   string      // a literal's content
	path   []string    // a column's name and fields
	typ    schema.Type // what a cast or literal gives
	double bool        // a string was in double quotes
}

// Values of node.op that no function can be called.
const (
	opColumn  = "<column>"
	opLiteral = "<literal>"
	opCast    = "<cast>"
	opTryCast = "<try_cast>"
	opCase    = "<case>"
	opElement = "<element>"
	opIn      = "<in>"
	opBetween = "<between>"
)

// Parse reads an expression. Bad syntax is fault.Rejected.
func Parse(text string) (*Expr, error) {
	root, err := parse(text)
	if err != nil {
		return nil, explain(text, err)
	}
	return &Expr{text: strings.TrimSpace(text), root: root, now: time.Now()}, nil
}

// ParseAssignment reads "column = EXPR", where the column may be a struct's field.
func ParseAssignment(text string) (path []string, e *Expr, err error) {
	path, rest, err := splitAssignment(text)
	if err != nil {
		return nil, nil, explain(text, err)
	}
	e, err = Parse(rest)
	return path, e, err
}

// String returns the text that was parsed.
func (e *Expr) String() string { return e.text }

// Columns lists the columns and struct fields that e names, as it spells them.
func (e *Expr) Columns() [][]string {
	var paths [][]string
	seen := map[string]bool{}
	e.root.walk(func(n *node) {
		if key := strings.ToLower(strings.Join(n.path, "\x00")); n.op == opColumn && !seen[key] {
			seen[key] = true
			paths = append(paths, slices.Clone(n.path))
		}
	})
	return paths
}

// IsNull reports whether e is the literal NULL, which fits a column of any type.
func (e *Expr) IsNull() bool { return e.root.op == opLiteral && e.root.typ.Kind == schema.Void }

// Volatile reports whether e reads the clock, so that parsing the same text
// later may give other results. One Expr always sees the time it was parsed.
func (e *Expr) Volatile() bool {
	found := false
	e.root.walk(func(n *node) { found = found || clocks[n.op] != schema.Void })
	return found
}

func (n *node) walk(visit func(*node)) {
	visit(n)
	for _, a := range n.args {
		a.walk(visit)
	}
}

// explain names the expression in an error about it, keeping the error's kind.
func explain(text string, err error) error {
	return fault.New(kindOf(err), "expression %.200q: %w", strings.TrimSpace(text), err)
}
