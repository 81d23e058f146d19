package expr

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"

	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

func kindOf(err error) fault.Kind {
	if kind, ok := errors.AsType[fault.Kind](err); ok {
		return kind
	}
	return fault.Rejected
}

func parse(text string) (*node, error) {
	stream, err := scan(text)
	if err != nil {
		return nil, err
	}
	if err := checkTokens(*stream); err != nil {
		return nil, err
	}
	tree, err := parser().ParseFromLexer(stream)
	if err != nil {
		return nil, syntaxError(text, err)
	}
	var l lowering
	root := l.disjunction(tree)
	return root, l.err
}

func scan(text string) (*lexer.PeekingLexer, error) {
	switch {
	case len(text) > MaxLength:
		return nil, fault.New(fault.TooLarge, "it is longer than %d bytes", MaxLength)
	case !utf8.ValidString(text):
		return nil, errors.New("it is not UTF-8")
	case strings.TrimSpace(text) == "":
		return nil, errors.New("it is empty")
	}
	source, err := tokens().Lex("", strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	stream, err := lexer.Upgrade(source)
	if err != nil {
		return nil, syntaxError(text, err)
	}
	return stream, nil
}

// checkTokens refuses, before the parser can recurse, what nests too deeply.
func checkTokens(stream lexer.PeekingLexer) error {
	var open []string
	previous := ""
	for t := stream.Next(); !t.EOF(); t = stream.Next() {
		word := strings.ToLower(t.Value)
		switch {
		case word == "select" && previous == "(":
			return fault.New(fault.Unsupported, "subqueries are not supported")
		case word == "(" || word == "[" || word == "case" && previous != ".":
			if open = append(open, word); len(open) > MaxNesting {
				return fault.New(fault.TooLarge, "it nests more than %d deep", MaxNesting)
			}
		case word == ")" || word == "]":
			for len(open) > 0 && open[len(open)-1] == "case" {
				open = open[:len(open)-1]
			}
			open = open[:max(0, len(open)-1)]
		case word == "end" && len(open) > 0 && open[len(open)-1] == "case" && endsOperand(previous):
			open = open[:len(open)-1]
		}
		previous = word
	}
	return nil
}

// endsOperand tells END the keyword, which follows an operand, from a column of that name.
func endsOperand(token string) bool {
	return strings.Trim(token, "-+*/%<>=!&|^~(,.[:") != "" && !slices.Contains([]string{
		"case", "when", "then", "else", "and", "or", "not", "between", "like", "ilike", "rlike", "regexp", "from", "div",
	}, token)
}

func syntaxError(text string, err error) error {
	located, ok := errors.AsType[participle.Error](err)
	if !ok {
		return err
	}
	at := min(located.Position().Offset, len(text))
	if strings.TrimSpace(text[at:]) == "" {
		return errors.New("it ends too soon")
	}
	return fmt.Errorf("bad syntax at character %d, near %.30q", utf8.RuneCountInString(text[:at])+1, text[at:])
}

func splitAssignment(text string) (path []string, rest string, err error) {
	stream, err := scan(text)
	if err != nil {
		return nil, "", err
	}
	symbols := tokens().Symbols()
	for {
		name, next := stream.Next(), stream.Next()
		if name.Type != symbols["Word"] && name.Type != symbols["Quoted"] || next.Value != "=" && next.Value != "." {
			return nil, "", errors.New("an assignment is written column = value")
		}
		path = append(path, unquoteName(name.Value))
		if next.Value == "=" {
			return path, text[next.Pos.Offset+1:], nil
		}
	}
}

func unquoteName(name string) string {
	if name[0] != '`' {
		return name
	}
	return strings.ReplaceAll(name[1:len(name)-1], "``", "`")
}

// lowering turns the grammar's tree into nodes, and keeps the first error.
type lowering struct{ err error }

func (l *lowering) check(n *node, err error) *node {
	if err == nil {
		return n
	}
	if l.err == nil {
		l.err = err
	}
	return literal(schema.Void, "")
}

func apply(op string, args ...*node) *node { return &node{op: op, args: args} }

func negateIf(not bool, n *node) *node {
	if not {
		return apply("not", n)
	}
	return n
}

func lowerEach[T any](items []T, lower func(T) *node) []*node {
	nodes := make([]*node, len(items))
	for i, item := range items {
		nodes[i] = lower(item)
	}
	return nodes
}

func join(op string, nodes []*node) *node {
	n := nodes[0]
	for _, next := range nodes[1:] {
		n = apply(op, n, next)
	}
	return n
}

func (l *lowering) disjunction(d *disjunction) *node {
	return join("or", lowerEach(d.Terms, func(c *conjunction) *node {
		return join("and", lowerEach(c.Terms, l.negation))
	}))
}

func (l *lowering) negation(g *negation) *node {
	n := l.operation(g.Value)
	if g.Test != nil {
		n = negateIf(g.Test.Not, l.test(n, g.Test))
	}
	for range g.Nots {
		n = apply("not", n)
	}
	return n
}

func (l *lowering) test(n *node, t *test) *node {
	switch {
	case t.In != nil:
		return apply(opIn, append([]*node{n}, lowerEach(t.In, l.disjunction)...)...)
	case t.Between != nil:
		return apply(opBetween, n, l.operation(t.Between[0]), l.operation(t.Between[1]))
	case t.Escape != "":
		return apply(strings.ToLower(t.Match), n, l.operation(t.Pattern), stringLiteral(t.Escape))
	case t.Match != "":
		return apply(strings.ToLower(t.Match), n, l.operation(t.Pattern))
	case t.Is.Distinct != nil:
		return negateIf(!t.Is.Not, apply("<=>", n, l.operation(t.Is.Distinct)))
	}
	what := strings.ToLower(t.Is.What)
	if what == "true" || what == "false" {
		return negateIf(t.Is.Not, apply("<=>", n, literal(schema.Bool, what)))
	}
	return negateIf(t.Is.Not, apply("isnull", n))
}

func precedence(op string) int {
	switch strings.ToLower(op) {
	case "*", "/", "%", "div":
		return 5
	case "+", "-", "||":
		return 4
	case "&":
		return 3
	case "^":
		return 2
	case "|":
		return 1
	}
	return 0
}

func (l *lowering) operation(o *operation) *node {
	rest := o.Rest
	var climb func(left *node, lowest int) *node
	climb = func(left *node, lowest int) *node {
		for len(rest) > 0 && precedence(rest[0].Op) >= lowest {
			s := rest[0]
			rest = rest[1:]
			left = apply(strings.ToLower(s.Op), left, climb(l.operand(s.Operand), precedence(s.Op)+1))
		}
		return left
	}
	return climb(l.operand(o.First), 0)
}

func (l *lowering) operand(o *operand) *node {
	signs := o.Signs
	// The sign belongs to the number, or the lowest BIGINT would be out of range.
	if last := len(signs) - 1; last >= 0 && signs[last] == "-" && o.Primary.Number != "" {
		o.Primary.Number, signs = "-"+o.Primary.Number, signs[:last]
	}
	n := l.primary(o.Primary)
	for _, s := range o.Suffixes {
		switch {
		case s.Cast != nil:
			n = l.cast(opCast, n, s.Cast)
		case s.Index != nil:
			n = apply(opElement, n, l.disjunction(s.Index))
		case n.op == opColumn:
			n.path = append(n.path, unquoteName(s.Field))
		default:
			n = l.check(nil, fault.New(fault.Unsupported, "field %s can only be taken from a struct column", s.Field))
		}
	}
	for _, sign := range slices.Backward(signs) {
		n = apply(map[string]string{"-": "negative", "+": "positive", "~": "~"}[sign], n)
	}
	return n
}

func (l *lowering) cast(op string, n *node, to *typeName) *node {
	t, err := schema.ParseType(to.Text)
	return l.check(&node{op: op, args: []*node{n}, typ: t}, err)
}

func (l *lowering) primary(p *primary) *node {
	switch {
	case p.Number != "":
		return l.check(numberLiteral(p.Number))
	case p.Strings != nil:
		return stringLiteral(p.Strings...)
	case p.Group != nil:
		return l.disjunction(p.Group)
	case p.Case != nil:
		return l.caseForm(p.Case)
	case p.Cast != nil:
		op := opCast
		if strings.EqualFold(p.Cast.Name, "try_cast") {
			op = opTryCast
		}
		return l.cast(op, l.disjunction(p.Cast.Value), p.Cast.Type)
	case p.Extract != nil:
		return apply("date_part", literal(schema.String, p.Extract.Field), l.disjunction(p.Extract.Value))
	case p.Interval != nil:
		return l.check(intervalLiteral(p.Interval.Parts))
	}
	return l.named(p.Named)
}

// caseForm gives the arguments: when, then, ..., else, and the subject if there is one.
func (l *lowering) caseForm(c *caseForm) *node {
	var args []*node
	for _, a := range c.Arms {
		args = append(args, l.disjunction(a.When), l.disjunction(a.Then))
	}
	args = append(args, literal(schema.Void, ""))
	if c.Else != nil {
		args[len(args)-1] = l.disjunction(c.Else)
	}
	if c.Subject != nil {
		args = append(args, l.disjunction(c.Subject))
	}
	return apply(opCase, args...)
}

func (l *lowering) named(n *named) *node {
	word := strings.ToLower(n.Name)
	switch {
	case n.Call:
		return apply(word, lowerEach(n.Args, l.disjunction)...)
	case n.Literal != "":
		return l.check(typedLiteral(word, unquoteString(n.Literal)))
	case word == "null":
		return literal(schema.Void, "")
	case word == "true" || word == "false":
		return literal(schema.Bool, word)
	case word == "current_date" || word == "current_timestamp":
		return apply(word)
	}
	return &node{op: opColumn, path: []string{unquoteName(n.Name)}}
}
